"""The SSD as compact text for a prompt."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import shapely

from .fields import LAYER_NAMES
from .objects import ROUGH_SHAPE, Scene, SceneObject

COLUMNS = {
    "polygon": ("name", "class", "center", "bbox", "area_m2", "height_m"),
    "line": ("name", "class", "length_m", "course"),
    "point": ("name", "class", "center"),
}
DETAILS = (
    "volume_m3",
    "floors_estimate",
    "roof_shape",
    "roof_colour",
    "ground_m",
    "slope_deg",
    "tree_cover",
    "canopy_m",
)
WINDS = {
    "north": "N",
    "northeast": "NE",
    "east": "E",
    "southeast": "SE",
    "south": "S",
    "southwest": "SW",
    "west": "W",
    "northwest": "NW",
}
COURSE_POINTS = 12
LEGEND = """Positions are longitude,latitude. Lengths are in metres. An empty cell is unknown.
neighbours: each as seen from this object, with its direction and its distance centre to centre.
points, lines, polygons: what lies around this object, with the distance between outlines."""


def plain(text: Any) -> str:
    """Map text on one line, unable to end a cell or the block that marks it as data."""
    return " ".join(str(text).split()).replace("|", "/").replace("<", "&lt;")


def prompt_text(scene: Scene) -> str:
    return "\n".join(prompt_lines(scene, scene.objects))


def prompt_lines(scene: Scene, objects: Iterable[SceneObject], relations: bool = True) -> Iterator[str]:
    """Lazily, so that a caller with a budget can stop early."""
    yield f"Scene: {plain(scene.name)}. Sources: {plain('; '.join(scene.sources))}."
    yield LEGEND
    listed = list(objects)
    if any(ROUGH_SHAPE in item.record.get("notes", ()) for item in listed):
        yield "Outlines are only boxes, and lines are simplified."
    for kind, layer in LAYER_NAMES.items():
        if of_kind := [item for item in listed if item.kind == kind]:
            yield f"\n## {layer}: {'|'.join(('id', *COLUMNS[kind]))}"
            yield from (object_text(item, scene, relations) for item in of_kind)


def object_text(item: SceneObject, scene: Scene, relations: bool = True) -> str:
    record = item.record
    derived: dict[str, Any] = {"class": " ".join(record[key] for key in ("fclass", "type") if key in record)}
    if item.kind == "line" and "geometry" not in scene.left_out:
        derived["course"] = _course(item.geometry)
    cells = [_cell(derived.get(column, record.get(column))) for column in COLUMNS[item.kind]]
    details = [f"{key}={_cell(record[key])}" for key in DETAILS if key in record]
    details += [
        plain(f"{key}={value}") for key, value in item.tags.items() if value not in (item.fclass, record.get("type"))
    ]
    lines = ["|".join([plain(item.id), *cells]).rstrip("|"), "; ".join(details)]
    if "visual" in record:
        lines.append(f"looks: {plain(record['visual'])}")
    if relations:
        groups = {"neighbours": record.get("spatial", ()), **record.get("topology", {})}
        lines += [f"{title}: {'; '.join(map(_relation, entries))}" for title, entries in groups.items() if entries]
    lines += [f"note: {plain(note)}" for note in record.get("notes", ()) if note != ROUGH_SHAPE]
    return "\n ".join(filter(None, lines))


def overview(scene: Scene) -> str:
    """What the scene holds, in a size that does not depend on how much that is."""
    lines = [] if "geometry" in scene.left_out else [f"Extent (west,south east,north): {_cell(scene.bbox)}"]
    for kind, layer in LAYER_NAMES.items():
        classes = Counter(item.fclass or "unclassed" for item in scene.objects if item.kind == kind)
        common = ", ".join(f"{plain(fclass)[:40]} {count}" for fclass, count in classes.most_common(20))
        lines.append(f"{classes.total()} {layer}: {common}{', ...' if len(classes) > 20 else ''}")
    known = Counter(
        key
        for item in scene.objects
        for key in (*item.record, *item.tags)
        if key not in ("kind", "center", "bbox", "tags")
    )
    lines.append(
        "Fields and tags, with how many objects have them: "
        + ", ".join(f"{plain(key)[:40]} {count}" for key, count in known.most_common(30))
    )
    return "\n".join(lines)


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(f"{round(x, 5)},{round(y, 5)}" for x, y in zip(value[::2], value[1::2], strict=True))
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{round(value, 1 if abs(value) >= 1 else 2):g}"
    return "" if value is None else plain(value)


def _course(line: Any) -> list[float]:
    tolerance = 2e-5
    points = shapely.get_coordinates(line)
    while len(points) > COURSE_POINTS and tolerance < 1:
        points, tolerance = shapely.get_coordinates(line.simplify(tolerance, preserve_topology=False)), tolerance * 2
    return points[:: len(points) // (COURSE_POINTS + 1) + 1].ravel().tolist()


def _relation(entry: dict[str, Any]) -> str:
    distance = entry.get("distance_m")
    parts = (
        entry.get("name") or entry.get("id") or "unknown",
        entry.get("fclass"),
        WINDS.get(str(entry.get("direction"))),
        None if distance is None else f"{distance:.0f}m",
    )
    return plain(" ".join(str(part) for part in parts if part))
