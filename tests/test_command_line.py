"""The main job as a user types it."""

import csv
import json
import os
import subprocess
import sys

import pytest
from loopback import Say
from qgis._3d import Qgs3D
from qgis.core import QgsRenderContext, QgsVectorLayer
from support import ROOT, shared


@pytest.fixture(scope="module")
def qgis_process(tmp_path_factory):
    profile = tmp_path_factory.mktemp("profile")

    def qgis_process(algorithm, **parameters):
        command = [
            ROOT / "scripts/qgis-process",
            "--json",
            "run",
            f"spatialllm:{algorithm}",
            "--",
            *(f"{key}={value}" for key, value in parameters.items()),
        ]
        return subprocess.run(
            command, capture_output=True, text=True, env=os.environ | {"SPATIALLLM_PROFILE": str(profile)}
        )

    return qgis_process


@pytest.fixture(scope="module")
def delft(qgis_process, tmp_path_factory):
    data, out = shared("data/delft_centre"), tmp_path_factory.mktemp("délft 城市")
    done = qgis_process(
        "buildscene",
        MAP=data / "bgt_pand.sqlite",
        CLOUD=data,
        CLOUD_CRS="EPSG:28992",
        OUTPUT=out / "delft.gpkg",
        SSD=out / "delft.json",
    )
    assert done.returncode == 0, done.stderr
    return out


def test_delft_agrees_with_another_program(delft):
    objects = json.loads((delft / "delft.json").read_text())["objects"]
    reference = list(csv.DictReader(shared("data/delft_centre/reference_3dfier.csv").read_text().splitlines()))
    assert set(objects) == {row["gml_id"] for row in reference}
    close = [
        abs(objects[row["gml_id"]]["height_m"] - float(row["height_m"])) <= 1
        for row in reference
        if row["agrees_0_5m"] == "true"
    ]
    assert sum(close) >= 0.97 * len(close)


def test_the_scene_opens_styled_by_height(delft, qgis_app):
    Qgs3D.initialize()
    layer = QgsVectorLayer(f"{delft}/delft.gpkg|layername=polygons")
    renderer, context = layer.renderer().clone(), QgsRenderContext()
    renderer.startRender(context, layer.fields())
    lightness = []
    for feature in sorted(layer.getFeatures(), key=lambda feature: feature["height_m"]):
        context.expressionContext().setFeature(feature)
        symbol = renderer.symbolsForFeature(feature, context)[0]
        lightness.append(symbol.color().lightness())
    renderer.stopRender(context)
    assert lightness == sorted(lightness, reverse=True)
    assert len(set(lightness)) >= 3
    assert layer.labelsEnabled()
    assert layer.renderer3D()


def test_ask_completes_a_tool_call_and_keeps_the_key_to_itself(qgis_process, delft, server, tmp_path):
    first, second = list(json.loads((delft / "delft.json").read_text())["objects"])[:2]
    server.script = [Say(calls=[("distance", {"from": first, "to": second})]), Say(f"[This shed](#{first}) is close.")]
    done = qgis_process(
        "ask",
        SSD=delft / "delft.json",
        QUESTION="How far?",
        PROVIDER=server.provider,
        OUTPUT=tmp_path / "a.gpkg",
        REPORT=tmp_path / "a.html",
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["results"]["ANSWER"] == f"[This shed](#{first}) is close."
    assert json.loads(server.last_said())["distance_m"] > 0
    assert server.key not in done.stdout + done.stderr + (tmp_path / "a.html").read_text()


def test_a_failure_is_a_short_message_and_a_status(qgis_process, delft):
    data, before = shared("data/delft_centre"), (delft / "delft.json").read_bytes()
    done = qgis_process(
        "buildscene",
        MAP=data / "bgt_pand.sqlite",
        CLOUD=shared("data/format_zoo/sample_c.las"),
        OUTPUT=delft / "delft.gpkg",
        SSD=delft / "delft.json",
    )
    assert done.returncode != 0
    assert "has no CRS" in done.stderr
    assert "Traceback" not in done.stderr
    assert (delft / "delft.json").read_bytes() == before


def test_the_demo(tmp_path):
    environment = os.environ | {"SPATIALLLM_PROFILE": str(tmp_path / "profile"), "QUESTION": ""}
    done = subprocess.run(
        [sys.executable, ROOT / "scripts/demo.py", tmp_path], capture_output=True, text=True, env=environment
    )
    assert done.returncode == 0, done.stderr
    assert "The Gym is north of the Library." in done.stdout
    assert "Harbour Tower is 46.0 m high" in done.stdout
    assert (tmp_path / "town.png").stat().st_size > 20_000
    assert (tmp_path / "town.qgz").exists()
