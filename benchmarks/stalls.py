"""The longest time for which QGIS's window does not respond while the dock works on Monaco. Runs inside QGIS."""

import time
from collections.abc import Callable
from itertools import pairwise

import qgis.utils
from desktop import ask, drive, open_dock, pause, report, settle, use_server
from loopback import ModelServer, Say
from qgis.PyQt.QtCore import Qt, QTimer
from timing import INPUTS

from spatialllm.ui import geopackages

PLACES = {"from": "Casino de Monte Carlo", "to": "Athos Palace"}
CALLS = [
    ("route", PLACES),
    ("search", {"text": "hotel"}),
    ("reach", {"place": "Athos Palace", "minutes": 10}),
    ("select", {"order_by": "-area_m2"}),
]
SHOWN = [
    {"id": key, "label": "Label", "reason": "A reason of some length"} for key in ("shape:1", "shape:2", "49209295")
]


def watch(name: str, action: Callable[[], object]) -> None:
    beats = [time.perf_counter()]
    timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer, timeout=lambda: beats.append(time.perf_counter()))
    timer.start()
    action()
    beats.append(time.perf_counter())
    timer.stop()
    longest = max(later - earlier for earlier, later in pairwise(beats))
    report(f"{name}: {beats[-1] - beats[0]:.2f} s, longest stall {longest * 1000:.0f} ms")


def main() -> None:
    layer = geopackages.open_scene(INPUTS / "last/monaco.gpkg", qgis.utils.iface.mapCanvas())
    pause(3)
    watch("opening the dock", open_dock)
    dock = open_dock()
    dock.bar.layers.setLayer(layer)
    settle(dock)
    with ModelServer("openai", key=None) as server:
        use_server(server)

        def question() -> None:
            server.script = [
                Say(calls=CALLS),
                Say(calls=[("show_on_map", {"items": SHOWN})]),
                Say("See [this](#49209295). " * 100),
            ]
            ask(dock, "How do I walk from the Casino de Monte Carlo to Athos Palace?")
            assert not server.script

        watch("first question in the dock, Monaco", question)
        watch("  a follow-up", question)
        layer.startEditing()
        layer.deleteFeature(7)
        watch("  after an edit", question)
    qgis.utils.unloadPlugin("spatialllm")
    watch("loading the plugin", lambda: qgis.utils.loadPlugin("spatialllm") and qgis.utils.startPlugin("spatialllm"))


drive(main)
