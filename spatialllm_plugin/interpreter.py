"""Starting the Python that we run in as a child process."""

import os
import sys
from pathlib import Path

from .errors import SpatialLLMError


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
