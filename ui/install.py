"""Asking for the user's consent to install packages."""

from qgis.PyQt.QtCore import QObject, pyqtSlot
from qgis.PyQt.QtWidgets import QAction, QApplication, QCheckBox, QDialog, QDialogButtonBox, QProgressBar, QWidget

from ..spatialllm_plugin.host.faults import ALERTS
from ..spatialllm_plugin.host.installer import install, packages_folder, proxy_variables
from ..spatialllm_plugin.host.requirements import FEATURES, describe, lacking_for
from ..spatialllm_plugin.host.tasks import Task
from ..spatialllm_plugin.host.text import tr
from .widgets import STRETCH, column, label

Button = QDialogButtonBox.StandardButton


class InstallAction(QAction):
    """Opens the dialog from the menu, and whenever a job fails for want of a package."""

    def __init__(self, window: QWidget, parent: QObject) -> None:
        super().__init__(tr("Install packages…"), parent)
        self._window = window
        self.dialog: InstallDialog | None = None
        self.triggered.connect(lambda: self._offer("core"))
        ALERTS.feature_lacking.connect(self._offer)

    def unload(self) -> None:
        ALERTS.feature_lacking.disconnect(self._offer)
        if self.dialog is not None:
            self.dialog.reject()
            self.dialog.deleteLater()

    @pyqtSlot(str)
    def _offer(self, feature: str) -> None:
        if self.dialog is None:
            self.dialog = InstallDialog(self._window)
        self.dialog.offer(feature)


class InstallDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, windowTitle=tr("Install packages for SpatialLLM"))
        self._task: Task | None = None
        self.choices = {name: QCheckBox(tr(feature.title), clicked=self._refresh) for name, feature in FEATURES.items()}
        self._lacks = {name: label(faint=True) for name in FEATURES}
        self._spinner, self.outcome = QProgressBar(maximum=0, textVisible=False, maximumHeight=4), label()
        self._buttons = QDialogButtonBox(Button.Ok | Button.Close, accepted=self._install, rejected=self.reject)
        self._buttons.button(Button.Ok).setText(tr("Install"))
        self._buttons.button(Button.Close).setDefault(True)  # the dialog may open while the user types
        about = tr(
            "pip downloads what the ticked features lack, with the packages that those need, into this folder of your "
            "profile. QGIS's own files stay as they are."
        )
        layout = column(label(about), label(str(packages_folder()), faint=True))
        for name in FEATURES:
            self._lacks[name].setIndent(self.fontMetrics().height() * 3 // 2)
            layout.addLayout(column(self.choices[name], self._lacks[name]))
        layout.addLayout(column(STRETCH, self.outcome, self._spinner, self._buttons))
        self.setLayout(layout)
        self.resize(self.fontMetrics().averageCharWidth() * 80, self.fontMetrics().lineSpacing() * 26)

    def offer(self, feature: str) -> None:
        if not self.isVisible():
            self.outcome.clear()
            self.setModal(QApplication.activeModalWidget() is not None)  # or the options dialog would block it
        self.choices[feature].setChecked(True)
        self._refresh()
        self.show()
        self.raise_()

    def reject(self) -> None:
        if self._task is not None:
            self._task.abandon()
            self._task = None
        super().reject()

    def _chosen(self) -> list[str]:
        return [name for name, choice in self.choices.items() if choice.isChecked()]

    def _refresh(self) -> None:
        is_idle = self._task is None
        for name, feature in FEATURES.items():
            lacking, is_optional = feature.lacking(), name != "core"
            self._lacks[name].setText(tr("Lacks {}").format(describe(lacking)) if lacking else tr("Ready"))
            self.choices[name].setEnabled(is_idle and is_optional and bool(lacking))
            if not (lacking and is_optional):
                self.choices[name].setChecked(True)
        self._buttons.button(Button.Ok).setEnabled(is_idle and bool(lacking_for(self._chosen())))
        self._buttons.button(Button.Close).setText(tr("Close") if is_idle else tr("Cancel"))
        self._spinner.setVisible(not is_idle)

    def _install(self) -> None:
        lacking, proxy = lacking_for(self._chosen()), proxy_variables()
        self._task = Task(
            tr("Installing packages"), lambda progress: install(lacking, proxy, progress), self._finish, self._finish
        )
        self._task.said.connect(self.outcome.setText)
        self._task.start()
        self.outcome.clear()
        self._refresh()

    def _finish(self, message: str) -> None:
        self._task = None
        self.outcome.setText(message)
        self._refresh()
