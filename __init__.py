"""SpatialLLM for QGIS."""

from typing import Any


def classFactory(iface: Any) -> Any:
    """QGIS's entry point. Imports wait until here, so that the core can be used where there is no QGIS."""
    from .processing_provider.provider import Provider
    from .spatialllm_plugin.host.plugin import Plugin

    return Plugin(iface, Provider)
