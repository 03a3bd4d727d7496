"""What to tell the user about an exception."""

from ..errors import SpatialLLMError
from ..web import Busy

# The name to import, and what to install for it.
PACKAGES = {
    "shapely": "shapely>=2.1",
    "pyproj": "pyproj",
    "orjson": "orjson",
    "scipy": "scipy",
    "laspy": "laspy>=2.5",
    "lazrs": "lazrs",
    "rapidfuzz": "rapidfuzz",
    "markdown_it": "markdown-it-py",
    "anthropic": "anthropic>=1",
}


def explain(error: BaseException) -> str | None:
    """A message for a fault that the user can mend; None for one that is ours."""
    if isinstance(error, (SpatialLLMError, Busy)):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and (package := PACKAGES.get((error.name or "").partition(".")[0])):
        return f'This needs a Python package that QGIS lacks. In its Python environment, run: pip install "{package}"'
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use a smaller area, or cut the cloud into tiles."
    return None
