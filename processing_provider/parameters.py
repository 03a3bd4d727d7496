"""Parameter definitions in a line each, and the groups that several algorithms share."""

from collections.abc import Iterable
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingOutputFile,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterCrs,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterPointCloudLayer,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)

from ..spatialllm_plugin.host.text import tr
from ..spatialllm_plugin.llm.endpoint import PROVIDERS
from ..spatialllm_plugin.scene.fields import LAYER_NAMES, PARTS

CLOUD = "CLOUD"
Z_UNITS_M = {"metre": 1.0, "foot": 0.3048, "us-foot": 1200 / 3937}
JSON, GEOPACKAGE = "JSON (*.json)", "GeoPackage (*.gpkg)"


def advanced(parameter: Any) -> Any:
    parameter.setFlags(parameter.flags() | Qgis.ProcessingParameterFlag.Advanced)
    return parameter


def text(name: str, title: str, default: str | None = None, lines: bool = False) -> Any:
    return QgsProcessingParameterString(name, title, default, lines, optional=True)


def switch(name: str, title: str, default: bool) -> Any:
    return QgsProcessingParameterBoolean(name, title, default)


def number(name: str, title: str, default: float | None, least: float, most: float, whole: bool = False) -> Any:
    kind = Qgis.ProcessingNumberParameterType.Integer if whole else Qgis.ProcessingNumberParameterType.Double
    return QgsProcessingParameterNumber(name, title, kind, default, default is None, least, most)


def choice(name: str, title: str, options: Iterable[str], default: str | None = None, several: bool = False) -> Any:
    return QgsProcessingParameterEnum(
        name, title, list(options), several, default, optional=default is None, usesStaticStrings=True
    )


def file(name: str, title: str, kinds: str = "", optional: bool = False) -> Any:
    return QgsProcessingParameterFile(name, title, optional=optional, fileFilter=f"{kinds};;All files (*)".lstrip(";"))


def folder(name: str, title: str, optional: bool = False) -> Any:
    return QgsProcessingParameterFile(name, title, Qgis.ProcessingFileParameterBehavior.Folder, optional=optional)


def file_output(name: str, title: str, kinds: str, optional: bool = False, by_default: bool = False) -> Any:
    return QgsProcessingParameterFileDestination(
        name, title, kinds, optional=optional, createByDefault=by_default or not optional
    )


def features(name: str, title: str, polygons: bool = False, optional: bool = False) -> Any:
    kind = Qgis.ProcessingSourceType.VectorPolygon if polygons else Qgis.ProcessingSourceType.VectorAnyGeometry
    return QgsProcessingParameterFeatureSource(name, title, [kind], optional=optional)


def layers(title: str, optional: bool = False) -> Any:
    return QgsProcessingParameterMultipleLayers(
        "LAYERS", title, Qgis.ProcessingSourceType.VectorAnyGeometry, optional=optional
    )


def ssd_input(optional: bool = False) -> Any:
    return file("SSD", tr("Scene description (SSD)"), JSON, optional)


def leave_out() -> Any:
    return choice("LEAVE_OUT", tr("Parts to leave out"), PARTS, several=True)


def id_field() -> Any:
    return advanced(text("ID_FIELD", tr("Id field (found if empty)")))


def class_field() -> Any:
    return advanced(text("CLASS_FIELD", tr("Class field (found if empty)")))


def map_input() -> list[Any]:
    return [
        file("MAP", tr("Map file or folder"), optional=True),
        layers(tr("Or map layers"), optional=True),
        id_field(),
        advanced(text("NAME_FIELD", tr("Name field (found if empty)"))),
        class_field(),
        advanced(text("TYPE_FIELD", tr("Type field (found if empty)"))),
        advanced(text("EXTRA_FIELDS", tr("Other fields to keep, separated by commas"))),
    ]


def cloud_input() -> list[Any]:
    return [
        QgsProcessingParameterPointCloudLayer(CLOUD, tr("Point cloud"), optional=True),
        folder("TILES", tr("Or a folder of tiles"), optional=True),
        QgsProcessingParameterCrs("CLOUD_CRS", tr("CRS of the cloud, if its own is missing or wrong"), optional=True),
        advanced(choice("Z_UNIT", tr("Unit of the cloud's heights, if its own is wrong"), Z_UNITS_M)),
    ]


def transform_input() -> Any:
    return file("TRANSFORM", tr("Transform, from 'Align cloud'"), JSON, optional=True)


def control_input() -> list[Any]:
    return [
        file("CONTROL_POINTS", tr("Control points"), "Control points (*.txt *.csv *.points)", optional=True),
        advanced(
            QgsProcessingParameterCrs("CONTROL_CRS", tr("Their CRS, if not longitude and latitude"), optional=True)
        ),
    ]


def colour() -> Any:
    return switch("COLOUR", tr("Measure roof colours"), True)


def model_choice() -> list[Any]:
    return [
        choice("PROVIDER", tr("Provider (from the options if empty)"), PROVIDERS),
        text("MODEL", tr("Model")),
        text("BASE_URL", tr("Address of the server")),
    ]


def model_input() -> list[Any]:
    budget = number("BUDGET", tr("Most tokens of scene text in a prompt"), None, 500, 10**7, whole=True)
    return [*model_choice(), advanced(budget)]


def looks_input() -> list[Any]:
    return [
        folder("PHOTOS", tr("Photos"), optional=True),
        QgsProcessingParameterRasterLayer("ORTHOPHOTO", tr("Orthophoto"), optional=True),
        *model_choice(),
        number("MAX_REQUESTS", tr("Most requests for captions"), 500, 0, 10**7, whole=True),
        advanced(number("VIEW_COUNT", tr("Most photos of an object"), 3, 1, 12, whole=True)),
        advanced(number("CONCURRENCY", tr("Requests at a time"), 4, 1, 32, whole=True)),
    ]


def model_output() -> list[Any]:
    return [
        QgsProcessingParameterFolderDestination("OUTPUT", tr("Folder for the model")),
        QgsProcessingOutputFile("POINT_CLOUD", tr("Its cloud")),
        QgsProcessingOutputVectorLayer("CAMERA_LAYER", tr("Its cameras")),
    ]


def scene_output() -> list[Any]:
    outputs = [
        QgsProcessingOutputVectorLayer(name.upper(), tr("Scene: {}").format(name)) for name in LAYER_NAMES.values()
    ]
    return [file_output("OUTPUT", tr("Scene"), GEOPACKAGE), *outputs]
