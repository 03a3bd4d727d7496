"""The main job on the sample town, through qgis_process. Everything is written into demo/."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsMapRendererParallelJob,
    QgsMapSettings,
    QgsProject,
    QgsReferencedRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QSize

ROOT = Path(__file__).resolve().parent.parent
OUT = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "demo"
REQUESTS = [
    {"tool": "describe", "arguments": {"place": "Harbour Tower"}},
    {"tool": "distance", "arguments": {"from": "Library", "to": "Clinic"}},
    {"tool": "direction", "arguments": {"from": "Library", "to": "Gym"}},
    {"tool": "route", "arguments": {"from": "School", "to": "Fire Station"}},
]


def run(algorithm: str, **parameters: object) -> dict[str, Any]:
    arguments = [f"{name}={value}" for name, value in parameters.items() if value]
    print(
        f"$ scripts/qgis-process run spatialllm:{algorithm} -- {' '.join(arguments)}".replace(f"{ROOT}/", ""),
        flush=True,
    )
    command = [ROOT / "scripts" / "qgis-process", "--json", "run", f"spatialllm:{algorithm}", "--", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr.strip().splitlines()[-1])
    return json.loads(done.stdout)["results"]


def print_exact_answers(ssd: Path) -> None:
    (OUT / "requests.json").write_text(json.dumps(REQUESTS))
    run("query", SSD=ssd, REQUESTS=OUT / "requests.json", RESULTS=OUT / "results.json")
    tower, distance, direction, route = json.loads((OUT / "results.json").read_text())
    print(
        f"\nHarbour Tower is {tower['height_m']:.1f} m high, with a {tower['roof_shape']} {tower['roof_colour']} roof."
    )
    print(f"The Library and the Clinic are {distance['distance_m']:.0f} m apart.")
    print(f"The Gym is {direction['direction']} of the Library.")
    roads = ", ".join(road["name"] for road in route["roads"])
    print(f"The walk from the School to the Fire Station is {route['length_m']:.0f} m, by {roads}.\n")


def save_project_and_picture(sources: list[str]) -> None:
    """`sources` are the layers, from the top one down."""
    project, settings = QgsProject.instance(), QgsMapSettings()
    layers = [QgsVectorLayer(source, source.rpartition("=")[2]) for source in sources]
    layers = [layer for layer in layers if layer.featureCount()]
    project.setCrs(QgsCoordinateReferenceSystem("EPSG:32631"))
    for layer in reversed(layers):
        project.addMapLayer(layer, False)
        project.layerTreeRoot().insertLayer(0, layer)
    settings.setLayers(layers)
    settings.setDestinationCrs(project.crs())
    settings.setOutputSize(QSize(1320, 1000))
    settings.setOutputDpi(120)
    settings.setExtent(settings.fullExtent())
    project.viewSettings().setDefaultViewExtent(QgsReferencedRectangle(settings.extent(), project.crs()))
    job = QgsMapRendererParallelJob(settings)
    job.start()
    job.waitForFinished()
    job.renderedImage().save(str(OUT / "town.png"))
    project.write(str(OUT / "town.qgz"))
    project.clear()


def main() -> None:
    town = run("sampletown", OUTPUT=OUT)
    scene = run("buildscene", MAP=town["MAP"], CLOUD=town["CLOUD"], OUTPUT=OUT / "town.gpkg", SSD=OUT / "town.json")
    print_exact_answers(scene["SSD"])
    sources = [scene[name] for name in ("POINTS", "LINES", "POLYGONS")]
    if os.environ.get("QUESTION"):
        chosen = {name: os.environ.get(name) for name in ("QUESTION", "PROVIDER", "MODEL", "BASE_URL")}
        answer = run("ask", SSD=scene["SSD"], **chosen, OUTPUT=OUT / "answer.gpkg", REPORT=OUT / "answer.html")
        print(f"\n{answer['ANSWER']}\n")
        sources[:0] = [f"{answer['OUTPUT']}|layername=answer_{name}" for name in ("points", "lines", "polygons")]
    application = QgsApplication([], False)
    application.initQgis()
    save_project_and_picture(sources)
    print(f"Open {OUT / 'town.qgz'} in QGIS, or look at {OUT / 'town.png'}.")
    application.exitQgis()


if __name__ == "__main__":
    main()
