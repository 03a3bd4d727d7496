"""SpatialLLM for QGIS."""

import sys
from typing import Any


def classFactory(iface: Any) -> Any:
    """QGIS's entry point. Imports wait until here, so that the core can be used where there is no QGIS."""
    if sys.version_info < (3, 10):  # noqa: UP036  # QGIS 3.40's package for macOS has 3.9
        raise ImportError("SpatialLLM needs Python 3.10 or newer, and this QGIS has an older one. Update QGIS.")

    from .processing_provider.provider import Provider
    from .spatialllm_plugin.host.plugin import Plugin

    def make_gui() -> Any:
        from .ui.gui import Gui

        return Gui(iface)

    return Plugin(Provider, make_gui)
