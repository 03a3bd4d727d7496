"""Write layers into a GeoPackage: all of them or none, keeping the file's other layers."""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import shapely
from osgeo import gdal, ogr, osr

from .errors import SpatialLLMError
from .files import replacing, scratch_folder
from .gdal_errors import gdal_errors
from .progress import SILENT, Progress
from .scene.fields import FIELDS, LAYER_FIELDS, LAYER_NAMES, to_cell
from .scene.objects import Scene

SQLITE_BUSY, SQLITE_LOCKED = 5, 6
GEOMETRY_TYPES = {"polygon": ogr.wkbMultiPolygon, "line": ogr.wkbMultiLineString, "point": ogr.wkbPoint}
FIELD_TYPES = {float: ogr.OFTReal, int: ogr.OFTInteger}
# The table from which QGIS takes a layer's default style.
STYLE_TABLE = "layer_styles"
STYLE_COLUMNS = (
    "f_table_catalog f_table_schema f_table_name f_geometry_column styleName styleQML styleSLD useAsDefault "
    "description owner ui update_time"
)


@dataclass(frozen=True)
class Layer:
    name: str
    kind: str
    fields: Mapping[str, type]
    rows: Sequence[Mapping[str, Any]]
    geometries: Any  # longitude, latitude; or in `crs`
    description: str = ""
    style: str | None = None  # QML
    crs: str = "EPSG:4326"


def scene_layers(scene: Scene, styles: Mapping[str, str]) -> list[Layer]:
    return [
        Layer(
            name,
            kind,
            {field: FIELDS[field] for field in LAYER_FIELDS[kind]},
            [item.record | {"id": item.id} for item in scene.objects if item.kind == kind],
            scene.geometries[scene.of_kind(kind)],
            "\n".join(scene.sources),
            styles.get(kind),
        )
        for kind, name in LAYER_NAMES.items()
    ]


def write_layers(path: Path, layers: list[Layer], progress: Progress = SILENT) -> None:
    with gdal_errors(f"The GeoPackage {path} cannot be written"):
        if not (path.exists() and path.stat().st_size):
            with replacing(path) as draft:
                _fill(gdal.GetDriverByName("GPKG").Create(str(draft), 0, 0, 0, gdal.GDT_Unknown), layers, progress)
            return
        # The file may be open in QGIS, so it is not replaced: the finished draft goes back in one transaction.
        with scratch_folder(path.parent) as folder:
            _copy_database(path, draft := folder / path.name)
            _fill(gdal.OpenEx(str(draft), gdal.OF_VECTOR | gdal.OF_UPDATE, ["GPKG"]), layers, progress)
            _copy_database(draft, path)


def _copy_database(source: Path, target: Path) -> None:
    def refuse_if_locked(status: int, *_: int) -> None:
        if status in (SQLITE_BUSY, SQLITE_LOCKED):
            raise sqlite3.OperationalError("another program is using it")

    try:
        with closing(sqlite3.connect(source)) as reader, closing(sqlite3.connect(target)) as writer:
            reader.backup(writer, progress=refuse_if_locked)
    except sqlite3.Error as error:
        raise SpatialLLMError(f"{target.name} cannot be written: {error}. Close it, or choose another name.") from error


def _fill(dataset: Any, layers: list[Layer], progress: Progress) -> None:
    try:
        dataset.StartTransaction()
        for number, layer in enumerate(layers):
            _write_layer(dataset, layer, progress.part(number / len(layers), (number + 1) / len(layers)))
        for layer in layers:
            if layer.style:
                _write_style(dataset, layer.name, layer.style)
    finally:
        dataset.CommitTransaction()  # after a failure too: GDAL cannot roll back a replaced layer, and this is a draft
        dataset.Close()


def _write_layer(dataset: Any, layer: Layer, progress: Progress) -> None:
    geometry_type = GEOMETRY_TYPES[layer.kind]
    if (shapely.get_type_id(layer.geometries) == shapely.GeometryType.MULTIPOINT).any():
        geometry_type = ogr.wkbMultiPoint
    crs = osr.SpatialReference()
    crs.SetFromUserInput(layer.crs)
    crs.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    table = dataset.CreateLayer(
        layer.name, crs, geometry_type, ["OVERWRITE=YES", "GEOMETRY_NAME=geom", f"DESCRIPTION={layer.description}"]
    )
    for name, kind in layer.fields.items():
        table.CreateField(ogr.FieldDefn(name, FIELD_TYPES.get(kind, ogr.OFTString)))

    definition, columns = table.GetLayerDefn(), {name: index for index, name in enumerate(layer.fields)}
    for row, wkb in zip(progress.each(layer.rows), shapely.to_wkb(layer.geometries), strict=True):
        feature = ogr.Feature(definition)
        for name, value in row.items():
            if name in columns and value is not None:
                feature.SetFieldString(columns[name], str(to_cell(value)))
        feature.SetGeometryDirectly(ogr.ForceTo(ogr.CreateGeometryFromWkb(wkb), geometry_type))
        table.CreateFeature(feature)


def _write_style(dataset: Any, layer_name: str, qml: str) -> None:
    """Add our style, unless the file has one for this layer."""
    table = dataset.GetLayerByName(STYLE_TABLE)
    if table is None:
        table = dataset.CreateLayer(STYLE_TABLE, None, ogr.wkbNone, ["FID=id"])
        for name in STYLE_COLUMNS.split():
            table.CreateField(ogr.FieldDefn(name, ogr.OFTInteger if name == "useAsDefault" else ogr.OFTString))
    if layer_name in [row["f_table_name"] for row in table]:
        return
    row = ogr.Feature(table.GetLayerDefn())
    row["f_table_catalog"] = row["f_table_schema"] = ""
    row["f_table_name"], row["f_geometry_column"] = layer_name, "geom"
    row["styleName"], row["styleQML"], row["useAsDefault"] = "SpatialLLM", qml, 1
    table.CreateFeature(row)
