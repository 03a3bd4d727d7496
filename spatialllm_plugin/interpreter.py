"""Starting the Python that we run in as a child process."""

import os
import subprocess  # nosec B404
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import cast

from .errors import SpatialLLMError
from .progress import Progress
from .web import interruptible


class ChildFailed(Exception):
    """The message is all that the child printed."""


def python_executable() -> Path:
    """Inside QGIS, `sys.executable` is QGIS itself on Windows and macOS, and on Linux the first Python on the PATH."""
    prefix, programs = Path(sys.prefix), Path(sys.executable).parent
    versioned = "python{}.{}".format(*sys.version_info)
    if sys.platform == "win32":
        places = [prefix / "python.exe", prefix / "Scripts" / "python.exe"]
    else:
        places = [prefix / "bin" / versioned, prefix / "bin" / "python3"]
    if sys.platform == "darwin" and programs.name == "MacOS":
        # In the bundle, `python` is a wrapper that tells the interpreter beside it where its library is.
        places = [programs / "python", programs / "bin" / "python3", *places]
    for place in places:
        if place.is_file():
            return place
    raise SpatialLLMError(f"Python's own program is missing: it is not at {places[0]}. Repair or reinstall QGIS.")


def python_environment() -> dict[str, str]:
    """Variables under which the child imports what we do, the packages in QGIS's profile included."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


def run_python(arguments: Sequence[str | Path], folder: Path, variables: Mapping[str, str], progress: Progress) -> None:
    """Run a child in `folder`, and say each line that it prints. A cancel ends it."""
    with subprocess.Popen(  # noqa: S603  # nosec B603
        [python_executable(), *arguments],
        cwd=folder,
        env={**python_environment(), "PYTHONIOENCODING": "utf-8", **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # Windows would open a console
    ) as child:
        printed: list[str] = []
        try:
            for line in interruptible(cast(Iterator[str], child.stdout), progress):
                printed.append(line)
                progress.say(line.rstrip())
        except BaseException:
            child.kill()
            raise
    if child.returncode:
        raise ChildFailed("".join(printed))
