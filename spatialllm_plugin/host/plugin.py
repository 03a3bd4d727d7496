"""The object that QGIS starts and stops."""

from collections.abc import Callable
from typing import Any

from qgis.core import QgsApplication, QgsProcessingProvider


class Plugin:
    """It is given its parts, because they import `host` and `host` may not import them."""

    def __init__(self, iface: Any, make_provider: Callable[[], QgsProcessingProvider]) -> None:
        self._iface = iface  # None in qgis_process
        self._make_provider = make_provider
        self._provider: QgsProcessingProvider | None = None

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = self._make_provider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        if self._provider is not None:
            QgsApplication.processingRegistry().removeProvider(self._provider)
            self._provider = None
