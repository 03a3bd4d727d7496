"""Write an algorithm's output layer, so that an earlier file of that name stays whole until the new one is."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from qgis.core import QgsFeature, QgsFeatureSink, QgsField, QgsFields, QgsGeometry
from qgis.PyQt.QtCore import QMetaType

from ..errors import SpatialLLMError
from ..scene.fields import to_cell

FIELD_TYPES = {float: QMetaType.Type.Double, int: QMetaType.Type.LongLong, bool: QMetaType.Type.Bool}
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*$)")

Row = tuple[list[Any], QgsGeometry | None]


def qgs_fields(types: Mapping[str, type]) -> QgsFields:
    fields = QgsFields()
    for name, kind in types.items():
        fields.append(QgsField(name, FIELD_TYPES.get(kind, QMetaType.Type.QString)))
    return fields


def fill(sink: QgsFeatureSink, rows: Iterable[Row], destination: str) -> None:
    # A spreadsheet would run text that starts like a formula.
    is_spreadsheet = Path(destination).suffix.lower() in (".csv", ".tsv", ".xlsx", ".ods")
    for values, geometry in rows:
        cells = [to_cell(value) for value in values]
        feature = QgsFeature()
        feature.setAttributes(
            [
                f"'{cell}" if is_spreadsheet and isinstance(cell, str) and _FORMULA.match(cell) else cell
                for cell in cells
            ]
        )
        if geometry is not None:
            feature.setGeometry(geometry)
        if not sink.addFeature(feature, QgsFeatureSink.Flag.FastInsert):
            raise SpatialLLMError(f"{destination} cannot be written: {sink.lastError()}")
    sink.finalize()
