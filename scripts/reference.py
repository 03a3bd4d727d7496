"""Write docs/algorithms.md from the algorithms themselves. Run by `make reference`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qgis.core import Qgis, QgsApplication

from spatialllm.processing_provider.provider import ALGORITHMS

PAGE = Path(__file__).resolve().parent.parent / "docs" / "algorithms.md"
HEAD = """# Algorithms

Each is `spatialllm:ID` in the toolbox, in graphical models and in `qgis_process run`. `make reference` writes this page
from the code.
"""
KINDS = {
    "source": "vector layer",
    "multilayer": "vector layers",
    "pointcloud": "layer, file or folder",
    "raster": "raster layer",
    "string": "text",
    "boolean": "true or false",
    "crs": "CRS",
    "sink": "output layer",
    "fileDestination": "output file",
    "folderDestination": "output folder",
    "rasterDestination": "output raster",
    "pointCloudDestination": "output cloud",
}


def kind(parameter: Any) -> str:
    if parameter.type() == "enum":
        return ", ".join(f"`{option}`" for option in parameter.options())
    if parameter.type() == "file" and parameter.behavior() == Qgis.ProcessingFileParameterBehavior.Folder:
        return "folder"
    return KINDS.get(parameter.type(), parameter.type())


def default(parameter: Any) -> str:
    value = parameter.defaultValue()
    if value is None or str(value) == "NULL":
        return "" if parameter.flags() & Qgis.ProcessingParameterFlag.Optional else "required"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def section(algorithm: Any) -> Iterator[str]:
    algorithm.initAlgorithm()
    parameters = algorithm.parameterDefinitions()
    yield f"## {algorithm.name()}\n\n**{algorithm.displayName()}.** {algorithm.shortHelpString()}\n"
    yield "| Parameter | Meaning | Takes | Default |\n|---|---|---|---|"
    for parameter in parameters:
        yield f"| `{parameter.name()}` | {parameter.description()} | {kind(parameter)} | {default(parameter)} |"
    names = [parameter.name() for parameter in parameters]
    if others := [output for output in algorithm.outputDefinitions() if output.name() not in names]:
        yield "\nAlso returns: " + "; ".join(f"`{output.name()}`, {output.description()}" for output in others) + "."
    yield ""


def reference() -> str:
    algorithms, groups = [make() for make in ALGORITHMS], {}
    for algorithm in algorithms:
        groups.setdefault(algorithm.group(), []).append(f"[{algorithm.name()}](#{algorithm.name()})")
    index = [f"- {group}: {', '.join(links)}" for group, links in groups.items()]
    return "\n".join([HEAD, *index, "", *(line for algorithm in algorithms for line in section(algorithm))])


if __name__ == "__main__":
    application = QgsApplication([], False)
    PAGE.write_text(reference(), encoding="utf-8")
