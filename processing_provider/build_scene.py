from qgis.core import QgsProcessingParameterExtent

from ..spatialllm_plugin.files import replacing
from ..spatialllm_plugin.host.text import tr
from . import parameters
from .algorithm import SCENE, Algorithm, Definitions, Results
from .job import Job
from .outputs import write_scene


class BuildScene(Algorithm):
    """Builds a scene and its Structured Scene Description (SSD) from a map and, if you have one, a point cloud.

    It imports the map, measures each polygon from the cloud, and gives each its five nearest neighbours within 200
    m and the five nearest points, lines and polygons within 50 m of its outline. The scene is three ordinary layers
    in a GeoPackage, styled by height.
    """

    title = "Build scene"
    section = SCENE

    def definitions(self) -> Definitions:
        return [
            *parameters.map_input(),
            *parameters.cloud_input(),
            parameters.colour(),
            QgsProcessingParameterExtent("EXTENT", tr("Only the objects in this extent"), optional=True),
            *parameters.scene_output(),
            parameters.file_output("SSD", tr("Scene description (SSD)"), parameters.JSON),
        ]

    def execute(self, job: Job) -> Results:
        from ..spatialllm_plugin.scene.relations import relate
        from ..spatialllm_plugin.scene.ssd import write_ssd

        part = job.progress.part
        scene = job.scene(part(0, 0.1))
        if job.has_cloud:
            from ..spatialllm_plugin.cloud.measure import measure_objects

            measure_objects(scene, job.cloud(), job.switch("COLOUR"), part(0.1, 0.8))
        relate(scene, part(0.8, 0.9))
        with replacing(ssd := job.output("SSD")) as draft:  # so that both outputs change, or neither
            write_ssd(scene, draft, part(0.9, 0.95))
            return write_scene(job, scene, part(0.95, 1)) | {"SSD": str(ssd)}
