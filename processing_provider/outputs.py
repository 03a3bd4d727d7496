"""Write the results of a job."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsFields, QgsProcessingContext, QgsProcessingUtils

from ..spatialllm_plugin.errors import SpatialLLMError
from ..spatialllm_plugin.files import replacing
from ..spatialllm_plugin.host.sinks import Row, fill
from ..spatialllm_plugin.progress import Progress
from .job import Job

if TYPE_CHECKING:
    from ..spatialllm_plugin.geopackage import Layer
    from ..spatialllm_plugin.scene.objects import Scene


def write_geopackage(job: Job, layers: list["Layer"], progress: Progress) -> Path:
    """Write OUTPUT, and have QGIS open its layers that hold features."""
    from ..spatialllm_plugin.geopackage import write_layers

    path = job.output("OUTPUT")
    if path.suffix.lower() != ".gpkg":
        raise SpatialLLMError(f"OUTPUT is a GeoPackage, so its name must end in .gpkg, unlike {path.name}.")
    write_layers(path, layers, progress)
    for order, layer in enumerate(layers):
        if layer.rows and job.context.project():
            details = QgsProcessingContext.LayerDetails(
                layer.name, job.context.project(), "OUTPUT", QgsProcessingUtils.LayerHint.Vector
            )
            details.forceName, details.groupName, details.layerSortKey = True, path.stem, order
            job.context.addLayerToLoadOnCompletion(f"{path}|layername={layer.name}", details)
    return path


def write_scene(job: Job, scene: "Scene", progress: Progress) -> dict[str, Any]:
    from ..spatialllm_plugin.geopackage import scene_layers
    from ..spatialllm_plugin.host.styles import as_qml, style_scene

    layers = scene_layers(scene, as_qml(style_scene))
    path = write_geopackage(job, layers, progress)
    progress.say("The scene has " + ", ".join(f"{len(layer.rows):,} {layer.name}" for layer in layers) + ".")
    return {"OUTPUT": str(path)} | {layer.name.upper(): f"{path}|layername={layer.name}" for layer in layers}


def write_sink(job: Job, name: str, fields: QgsFields, rows: Iterable[Row], source: Any = None) -> str:
    """`source` gives the geometry type and the CRS; without it the output is a table."""
    kind, crs = (
        (source.wkbType(), source.sourceCrs())
        if source is not None
        else (Qgis.WkbType.NoGeometry, QgsCoordinateReferenceSystem())
    )
    named = str(job.value(job.parameters.get(name)) or "")
    if not Path(named).suffix or "|" in named or named.startswith(("memory:", "ogr:", "postgres:")):
        sink, destination = job.algorithm.parameterAsSink(job.parameters, name, job.context, fields, kind, crs)
        if sink is None:
            raise SpatialLLMError(job.algorithm.invalidSinkError(job.parameters, name))
        fill(sink, rows, destination)
        return destination
    destination = job.algorithm.parameterAsOutputLayer(job.parameters, name, job.context)
    with replacing(Path(destination)) as draft:
        sink = QgsProcessingUtils.createFeatureSink(str(draft), job.context, fields, kind, crs)[0]
        fill(sink, rows, destination)
        del sink  # closes the file
    return destination
