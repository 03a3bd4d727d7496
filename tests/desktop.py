"""Drive real QGIS from a script that `scripts/in-desktop` runs."""

import faulthandler
import os
import sys
import time
import traceback

import qgis.utils
from qgis.core import QgsProject
from qgis.PyQt.QtCore import QEventLoop, Qt, QTimer
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QAbstractButton, QApplication, QDockWidget, QLabel

from spatialllm.spatialllm_plugin.host.settings import ModelSettings

FAULTS = []
LIMIT_S = int(os.environ.get("LIMIT_S", 240))


def drive(script, seconds=LIMIT_S):
    """Run `script` once QGIS is up, then exit with its status. An exception in any slot is a failure too."""

    def main():
        faulthandler.enable(sys.__stderr__)
        faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__)  # a dialog may wait for ever
        sys.excepthook = lambda *fault: FAULTS.append("".join(traceback.format_exception(*fault)))
        window = qgis.utils.iface.mainWindow()
        window.setGeometry(window.screen().geometry())
        for panel in window.findChildren(QDockWidget):
            panel.setVisible(panel.objectName() == "Layers")
        QTimer(window, interval=20_000, timeout=report_dialog).start()
        try:
            script()
        except BaseException:
            FAULTS.append(traceback.format_exc())
        print(*FAULTS, sep="\n", file=sys.__stderr__, flush=True)
        os._exit(bool(FAULTS))

    QTimer.singleShot(0, main)


def report(*parts):
    print(*parts, file=sys.__stdout__, flush=True)


def report_dialog():
    if dialog := QApplication.activeModalWidget():
        report("A dialog is open:", dialog.windowTitle(), [label.text() for label in dialog.findChildren(QLabel)][:3])


def pause(seconds):
    loop = QEventLoop()
    QTimer.singleShot(int(seconds * 1000), loop.quit)
    loop.exec()


def wait_until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "timed out"
        pause(0.02)


def open_dock():
    gui = qgis.utils.plugins["spatialllm"].gui
    if not gui.action.isChecked():
        gui.action.trigger()
    return gui.dock


def use_server(server):
    ModelSettings(server.provider, server.url, "scripted").save()


def click(parent, title):
    (button,) = [
        button
        for button in parent.findChildren(QAbstractButton)
        if title in (button.text(), button.toolTip()) and button.isVisible()
    ][-1:]
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)


def settle(dock):
    wait_until(lambda: not dock.session.is_busy)
    pause(0.25)
    wait_until(lambda: not qgis.utils.iface.mapCanvas().isDrawing())


def ask(dock, text):
    dock.question.setPlainText(text)
    QTest.keyClick(dock.question, Qt.Key.Key_Return)
    settle(dock)


def new_project():
    QgsProject.instance().setDirty(False)
    qgis.utils.iface.newProject(False)
