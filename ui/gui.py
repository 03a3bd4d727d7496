"""What the plugin adds to QGIS's window. The dock is made when it is first wanted, so that QGIS starts fast."""

from typing import TYPE_CHECKING, Any

from qgis.core import QgsProject
from qgis.PyQt.QtCore import QObject, Qt
from qgis.PyQt.QtWidgets import QAction

from ..spatialllm_plugin.host.settings import CONVERSATION_ENTRY, GROUP
from ..spatialllm_plugin.host.text import plugin_icon, tr
from .install import InstallAction
from .options import OptionsFactory

if TYPE_CHECKING:
    from .dock import Dock
    from .picking import PickingDialog

MENU = "&SpatialLLM"
DOCK_CHARACTERS = 58


class Gui(QObject):
    def __init__(self, iface: Any) -> None:
        super().__init__()
        self._iface, self._options = iface, OptionsFactory()
        self.dock: Dock | None = None
        self.picking: PickingDialog | None = None
        self.action = QAction(plugin_icon(), tr("Ask SpatialLLM"), self, checkable=True, triggered=self.show_dock)
        iface.addToolBarIcon(self.action)
        iface.addPluginToMenu(MENU, self.action)
        self.pick = QAction(tr("Pick control points…"), self, triggered=self._pick_control_points)
        iface.addPluginToMenu(MENU, self.pick)
        self.install = InstallAction(iface.mainWindow(), self)
        iface.addPluginToMenu(MENU, self.install)
        iface.registerMainWindowAction(self.action, "Ctrl+Alt+L")
        iface.registerOptionsWidgetFactory(self._options)
        iface.projectRead.connect(self._show_stored_conversation)

    def show_dock(self, is_shown: bool = True) -> None:
        if self.dock is None:
            from .dock import Dock

            self.dock = Dock(self._iface)
            window = self._iface.mainWindow()
            if not window.restoreDockWidget(self.dock):
                self._iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self.dock)
                window.resizeDocks(
                    [self.dock],
                    [self.dock.fontMetrics().averageCharWidth() * DOCK_CHARACTERS],
                    Qt.Orientation.Horizontal,
                )
            self.dock.visibilityChanged.connect(self.action.setChecked)
        self.dock.setUserVisible(is_shown)
        if is_shown:
            self.dock.question.setFocus()

    def unload(self) -> None:
        iface = self._iface
        iface.projectRead.disconnect(self._show_stored_conversation)
        iface.unregisterOptionsWidgetFactory(self._options)
        iface.unregisterMainWindowAction(self.action)
        for action in (self.action, self.pick, self.install):
            iface.removePluginMenu(MENU, action)
        if self.picking is not None:
            self.picking.reject()
            self.picking.deleteLater()
        self.install.unload()
        iface.removeToolBarIcon(self.action)
        if self.dock is not None:
            self.dock.unload()
            iface.removeDockWidget(self.dock)
            self.dock.deleteLater()

    def _pick_control_points(self) -> None:
        from .picking import PickingDialog

        if self.picking is None:
            self.picking = PickingDialog(self._iface)
        self.picking.show()
        self.picking.raise_()

    def _show_stored_conversation(self) -> None:
        if QgsProject.instance().readEntry(GROUP, CONVERSATION_ENTRY)[0]:
            self.show_dock()
