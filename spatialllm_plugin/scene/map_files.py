"""Read the layers of a map file, or of a folder of them, through GDAL."""

from pathlib import Path
from typing import Any

from osgeo import gdal, ogr

from ..errors import SpatialLLMError
from ..gdal_errors import gdal_errors
from ..progress import SILENT, Progress
from .table import Table

MAP_SUFFIXES = {".gpkg", ".shp", ".geojson", ".sqlite", ".osm", ".pbf", ".gml", ".kml", ".fgb", ".tab", ".gdb"}
# Bus routes and turn restrictions only repeat the ways that they are made of.
OSM_RELATION_LAYERS = {"multilinestrings", "other_relations"}


def read_map(path: Path, progress: Progress = SILENT) -> list[Table]:
    if not path.exists():
        raise SpatialLLMError(f"The map {path} does not exist.")
    files = [path]
    if path.is_dir() and path.suffix.lower() != ".gdb":
        files = sorted(file for file in path.iterdir() if file.suffix.lower() in MAP_SUFFIXES and file.name[0] != ".")
    tables = [table for file in files for table in _read_file(file, progress)]
    if not tables:
        raise SpatialLLMError(
            f"{path.name} holds no features with geometry. Choose a vector map, or a folder that has some."
        )
    return tables


def _read_file(path: Path, progress: Progress) -> list[Table]:
    with gdal_errors(f"{path.name} cannot be read as a map"), gdal.quiet_errors():
        if path.suffix.lower() != ".zip":
            return _read_dataset(str(path), progress)
        archive = f"/vsizip/{path}"
        members = [name for name in sorted(gdal.ReadDirRecursive(archive) or []) if not name.startswith("__MACOSX")]
        maps = [name for name in members if Path(name).suffix.lower() in MAP_SUFFIXES]
        return [table for name in maps for table in _read_dataset(f"{archive}/{name}", progress)]


def _read_dataset(address: str, progress: Progress) -> list[Table]:
    dataset = gdal.OpenEx(address, gdal.OF_VECTOR)
    is_osm = dataset.GetDriver().ShortName == "OSM"
    tables = {
        layer.GetName(): _empty_table(layer)
        for layer in map(dataset.GetLayer, range(dataset.GetLayerCount()))
        if layer.GetGeomType() != ogr.wkbNone and not (is_osm and layer.GetName() in OSM_RELATION_LAYERS)
    }
    # Through the dataset, because an OSM file yields its layers interleaved.
    while (found := dataset.GetNextFeature())[0] is not None:
        feature, layer = found
        if table := tables.get(layer.GetName()):
            is_set = feature.IsFieldSetAndNotNull
            row = {name: feature.GetField(index) for index, name in enumerate(table.fields) if is_set(index)}
            table.append(feature.GetFID(), row, _flat_wkb(feature.GetGeometryRef()))
            if len(table.rows) % 1000 == 0:
                progress.check()
    return [table for table in tables.values() if table.rows]


def _empty_table(layer: Any) -> Table:
    crs = layer.GetSpatialRef()
    wkt = crs.ExportToWkt(["FORMAT=WKT2"]) if crs and not crs.GetName().startswith("Undefined") else None
    return Table(
        layer.GetName(), wkt, [column.GetName() for column in layer.schema], layer.GetMetadataItem("DESCRIPTION")
    )


def _flat_wkb(geometry: Any) -> bytes | None:
    if geometry is None:
        return None
    if geometry.GetGeometryType() > ogr.wkbGeometryCollection:  # curves, surfaces or measures
        geometry = geometry.GetLinearGeometry()
        geometry.FlattenTo2D()
        if geometry.GetGeometryType() in (ogr.wkbPolyhedralSurface, ogr.wkbTIN, ogr.wkbTriangle):
            geometry = ogr.ForceTo(geometry, ogr.wkbMultiPolygon)
    return bytes(geometry.ExportToWkb())
