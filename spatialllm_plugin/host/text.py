"""Translation, and the plugin's icon."""

from qgis.PyQt.QtCore import QCoreApplication
from qgis.PyQt.QtGui import QIcon

from ..files import RESOURCES


def tr(text: str) -> str:
    return QCoreApplication.translate("@default", text)


def plugin_icon() -> QIcon:
    return QIcon(str(RESOURCES / "icons" / "spatialllm.svg"))
