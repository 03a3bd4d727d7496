"""Build the wheel, and from it the ZIP for QGIS. Usage: package.py FOLDER"""

import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

ROOT = Path(__file__).resolve().parent.parent
# The plugin repository's rules
MAX_BYTES = 25_000_000
NEEDED_FOR_UPLOAD = ("email", "homepage", "repository", "tracker")


def is_binary(name: str, content: bytes) -> bool:
    return b"\0" in content and not name.endswith((".png", ".qm"))  # pictures and translations are allowed


def main(folder: Path) -> None:
    metadata = ConfigParser()
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    stem = f"spatialllm-{metadata['general']['version']}"
    wheel, plugin = folder / f"{stem}-py3-none-any.whl", folder / f"{stem}.zip"
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT], check=True)

    with ZipFile(wheel) as source:
        files = [(entry, source.read(entry)) for entry in source.infolist() if entry.filename.startswith("spatialllm/")]
    if binaries := [entry.filename for entry, content in files if is_binary(entry.filename, content)]:
        sys.exit(f"A plugin may hold no binaries: {', '.join(binaries)}")
    with ZipFile(plugin, "w") as target:
        for entry, content in files:
            target.writestr(entry, content, ZIP_DEFLATED)
    if plugin.stat().st_size > MAX_BYTES:
        sys.exit(f"{plugin} is over {MAX_BYTES:,} bytes.")

    print(f"{plugin}: {len(files)} files, {plugin.stat().st_size / 1000:.0f} kB\n{wheel}")
    if unset := [key for key in NEEDED_FOR_UPLOAD if key not in metadata["general"]]:
        print(f"Before an upload to the plugin repository, set in metadata.txt: {', '.join(unset)}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
