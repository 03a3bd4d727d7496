"""Between the core's longitude and latitude and the map canvas."""

from collections.abc import Iterable
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsGeometry,
    QgsPointXY,
    QgsProject,
    QgsRectangle,
    QgsUnitTypes,
)
from qgis.gui import QgsMapCanvas

WGS84 = QgsCoordinateReferenceSystem("EPSG:4326")
LEAST_VIEW_M = 250


def qgs_geometry(shape: Any) -> QgsGeometry:
    geometry = QgsGeometry()
    geometry.fromWkb(shape.wkb)
    return geometry


def to_canvas(canvas: QgsMapCanvas) -> QgsCoordinateTransform:
    return QgsCoordinateTransform(WGS84, canvas.mapSettings().destinationCrs(), QgsProject.instance())


def zoom_to(canvas: QgsMapCanvas, shapes: Iterable[Any], flash: bool = False) -> None:
    """With room around them, for callouts and for finding one's way."""
    geometries, box = list(map(qgs_geometry, shapes)), QgsRectangle()
    if not geometries:
        return
    box.setNull()
    for geometry in geometries:
        box.combineExtentWith(to_canvas(canvas).transformBoundingBox(geometry.boundingBox().buffered(1e-7)))
    least = LEAST_VIEW_M * QgsUnitTypes.fromUnitToUnitFactor(Qgis.DistanceUnit.Meters, canvas.mapUnits())
    canvas.setExtent(
        QgsRectangle.fromCenterAndSize(box.center(), max(box.width() * 1.7, least), max(box.height() * 1.7, least))
    )
    canvas.refresh()
    if flash:
        canvas.flashGeometries(geometries, WGS84)


def to_lonlat(canvas: QgsMapCanvas, point: QgsPointXY) -> QgsPointXY | None:
    """None for a point beyond the reach of the canvas's CRS."""
    try:
        return to_canvas(canvas).transform(point, Qgis.TransformDirection.Reverse)
    except QgsCsException:
        return None
