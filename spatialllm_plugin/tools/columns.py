"""The fields and tags of all objects as arrays, for filtering and summing."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..scene.fields import FIELDS
from ..scene.objects import SceneObject
from .arguments import ToolError
from .names import name_key

NUMBER = re.compile(r"-?\d+(\.\d+)?")


def as_number(value: Any) -> float:
    """Also of a tag with a unit, such as "12.5 m"."""
    if isinstance(value, str):
        match = NUMBER.match(value)
        return float(match[0]) * (0.3048 if value.endswith(("ft", "'")) else 1) if match else np.nan
    return np.nan if value is None else float(value)


class Column:
    """Each object's value as a code into `distinct`, where 0 is unknown, and as a number."""

    def __init__(self, objects: Sequence[SceneObject], field: str) -> None:
        codes: dict[Any, int] = {None: 0}
        is_field = FIELDS.get(field) in (str, int, float)
        values = (item.id if field == "id" else (item.record if is_field else item.tags).get(field) for item in objects)
        self.codes = np.array([codes.setdefault(value, len(codes)) for value in values])
        if not is_field and len(codes) == 1:
            present = {
                key
                for item in objects
                for key, value in (item.tags | item.record).items()
                if not isinstance(value, (list, dict))
            }
            raise ToolError(f"No object has the field '{field}'. The fields are: {', '.join(sorted(present))}.")
        self.distinct = list(codes)
        self.numbers = np.array([as_number(value) for value in self.distinct])[self.codes]
        self.keys = [name_key(value) if isinstance(value, str) else "" for value in self.distinct]
