"""GDAL's faults as our own, without changing how GDAL behaves for other plugins."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from osgeo import gdal, ogr, osr

from .errors import SpatialLLMError


@contextmanager
def gdal_errors(what_failed: str) -> Iterator[None]:
    try:
        with gdal.ExceptionMgr(), ogr.ExceptionMgr(), osr.ExceptionMgr():
            yield
    except (RuntimeError, sqlite3.Error) as error:
        raise SpatialLLMError(f"{what_failed}: {error}") from error
