"""The Processing provider."""

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..spatialllm_plugin.host.text import plugin_icon
from .align_cloud import AlignCloud
from .align_photos import AlignPhotos
from .ask import Ask
from .buffer_topology import BufferTopology
from .build_scene import BuildScene
from .caption_objects import CaptionObjects
from .download_osm import DownloadOsm
from .evaluate import Evaluate
from .export_ssd import ExportSsd
from .find_neighbours import FindNeighbours
from .import_map import ImportMap
from .import_ssd import ImportSsd
from .install_packages import InstallPackages
from .make_questions import MakeQuestions
from .measure_objects import MeasureObjects
from .query import Query
from .reconstruct import Reconstruct
from .sample_town import SampleTown
from .segment_cloud import SegmentCloud
from .top_view import TopView

ALGORITHMS = (
    *(BuildScene, DownloadOsm, ImportMap, FindNeighbours, BufferTopology, ExportSsd, ImportSsd, SampleTown),
    *(MeasureObjects, AlignCloud, SegmentCloud, TopView),
    *(Reconstruct, AlignPhotos, CaptionObjects),
    *(Ask, Query, Evaluate, MakeQuestions),
    InstallPackages,
)


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "spatialllm"

    def name(self) -> str:
        return "SpatialLLM"

    def icon(self) -> QIcon:
        return plugin_icon()

    def loadAlgorithms(self) -> None:
        for algorithm in ALGORITHMS:
            self.addAlgorithm(algorithm())
