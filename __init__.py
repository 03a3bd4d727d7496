"""SpatialLLM for QGIS."""

from typing import Any


def classFactory(iface: Any) -> Any:
    """QGIS's entry point. Imports wait until here, so that the core can be used where there is no QGIS."""
    from .processing_provider.provider import Provider
    from .spatialllm_plugin.host.plugin import Plugin

    def make_gui() -> Any:
        from .ui.gui import Gui

        return Gui(iface)

    return Plugin(Provider, make_gui)
