"""Pictures of the dock in each state, on the sample town, with a scripted answer. Run by `make screenshots`."""

import os
import threading
from pathlib import Path

from desktop import ask, click, drive, open_dock, pause, settle, use_server, wait_until
from desktop_picking import pick_on_sample_town
from loopback import ModelServer, Say, error
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QApplication, QWidget
from qgis.utils import iface

from spatialllm.spatialllm_plugin.llm.endpoint import Endpoint
from spatialllm.ui.dialogs import RequestDialog
from spatialllm.ui.options import PAGE_NAME
from spatialllm.ui.session import Question

OUT = Path(os.environ["PICTURES"])
ITEMS = [
    ("106", "Harbour Tower", "46 m high, the tallest building"),
    ("shape:1", "Way in", "From the Fire Station by High Street"),
    ("shape:2", "Assembly place", "Open ground, clear of the tower"),
    ("105", "Clinic", "20 m from the tower: warn it first"),
]
SCRIPT = [
    Say(
        calls=[
            ("select", {"fclass": "building", "order_by": "-height_m", "limit": 1}),
            ("route", {"from": "Fire Station", "to": "106", "mode": "drive"}),
            ("free_sites", {"area_m2": 500, "near": "Green", "limit": 1}),
        ]
    ),
    Say(
        calls=[("show_on_map", {"items": [dict(zip(("id", "label", "reason"), item, strict=True)) for item in ITEMS]})]
    ),
    Say(
        "The tallest building is [Harbour Tower](#106): **46 m**, about 15 floors.\n\n"
        "1. Engines leave the [Fire Station](#110) and drive east on [High Street](#301).\n"
        "2. Warn the [Clinic](#105), 20 m to the west.\n"
        "3. Gather people on the [Green](#204), away from the way in.\n\n"
        "This is a desk study, not a plan for a real emergency."
    ),
]


def snap(name: str, widget: QWidget | None = None) -> None:
    widget = iface.mainWindow() if widget is None else widget
    widget.show()
    pause(1)
    widget.grab().save(str(OUT / f"{name}.png"))
    widget.setVisible(widget is iface.mainWindow())


def main() -> None:
    OUT.mkdir(parents=True, exist_ok=True)
    dock = open_dock()
    snap("start")
    click(dock, "Open the sample town")
    settle(dock)
    snap("town")
    with ModelServer("openai", key=None) as server:
        use_server(server)
        server.script = list(SCRIPT)
        ask(dock, "There is a fire in the tallest building. What do we do?")
        snap("answer")

        click(dock, "Tool calls: 4")
        release = threading.Event()
        server.script = [error(404, "model 'scripted' not found"), Say("The [Library](#102) is…", wait_for=release)]
        ask(dock, "Which roofs are flat?")
        click(dock, "Ask")
        wait_until(lambda: dock.transcript.open_card.body.text())
        snap("streaming")
        dock.session.stop()
        release.set()

    def show_request(_: Endpoint, request: object) -> None:
        snap("privacy", RequestDialog(dock, Endpoint("anthropic", "https://api.anthropic.com", ""), request, True))

    dock.session.preview(Question(dock.bar.subject(), "How high is the Library?"), show_request)
    settle(dock)
    dock.inspector.clicked.emit(dock.bar.layers.currentLayer().getFeature(2).geometry().centroid().asPoint(), 1, False)
    settle(dock)
    snap("record", dock.record)

    scene = Path(dock.bar.layers.currentLayer().source().partition("|")[0])
    iface.setActiveLayer(dock.bar.layers.currentLayer())
    iface.zoomToActiveLayer()
    picking = pick_on_sample_town(scene.with_name("sample_town.laz"), scene.with_name("drone.las"))
    picking.file.blockSignals(True)
    picking.file.setFilePath("drone.las")
    snap("picking", picking)

    def snap_options() -> None:
        snap("options", QApplication.activeModalWidget())

    QTimer.singleShot(3000, snap_options)
    iface.showOptionsDialog(iface.mainWindow(), PAGE_NAME)


drive(main)
