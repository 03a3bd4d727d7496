"""Time whole commands, and make the inputs that they run on."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
SHARED, INPUTS = ROOT.parent / "shared", ROOT / ".build" / "benchmarks"
MONACO = SHARED / "data/osm_extracts/monaco.osm.pbf"

Line = tuple[str, str]
Lines = Iterator[Line]


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def timed(*command: object, repeats: int = 3) -> Cost:
    """The median of some runs, each in an empty folder. The last one's outputs stay in `INPUTS/last`."""
    costs = []
    for _ in range(repeats):
        with TemporaryDirectory(dir=INPUTS) as folder, (INPUTS / "log.txt").open("w") as log:
            start = time.perf_counter()
            process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            costs.append((time.perf_counter() - start, usage.ru_maxrss / 1024))
            if status:
                sys.exit(f"{command} failed:\n{(INPUTS / 'log.txt').read_text()}")
            for output in Path(folder).iterdir():
                output.replace(INPUTS / "last" / output.name)
    return Cost(*map(median, zip(*costs, strict=True)))


def algorithm(name: str, repeats: int = 3, **parameters: object) -> Cost:
    arguments = [f"{key}={value}" for key, value in parameters.items()]
    return timed(ROOT / "scripts/qgis-process", "run", f"spatialllm:{name}", "--", *arguments, repeats=repeats)


def city(options: str) -> Path:
    folder = INPUTS / options.replace("--", "").replace(" ", "-")
    if not (folder / "truth.json").exists():
        subprocess.run(
            [sys.executable, SHARED / "tools/make_city.py", folder, *options.split()], check=True, capture_output=True
        )
    return folder
