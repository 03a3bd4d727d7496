"""Measure a scene's polygons from a point cloud."""

from dataclasses import replace

import numpy as np
import shapely

from ..errors import SpatialLLMError
from ..geodesy import WGS84, Array, mean_position, move_points
from ..progress import SILENT, Progress
from ..scene.fields import CLOUD_FIELDS
from ..scene.land_classes import LAND
from ..scene.objects import OUTLINE_EDITED, Scene, SceneObject
from .frame import Frame
from .grid import Grid
from .notes import CloudNote, coverage_of
from .source import Cloud
from .survey import Figures, Nature, Surroundings, Target, measure_targets, survey_file


def measure_objects(scene: Scene, cloud: Cloud, colour: bool = True, progress: Progress = SILENT) -> None:
    """Put the figures of each polygon into its record, in place of any from an earlier cloud."""
    polygons = scene.of_kind("polygon")
    if not len(polygons):
        raise SpatialLLMError("The map has no polygons to measure.")
    objects = [scene.objects[position] for position in polygons]
    frame = frame_for(cloud, scene.geometries[polygons])
    targets = [
        Target(number, shape, _nature(item), item.record["area_m2"])
        for number, (item, shape) in enumerate(
            zip(objects, frame.to_cells(scene.geometries[polygons], cloud), strict=True)
        )
        if shape is not None
    ]
    figures = _survey(cloud, frame, colour and cloud.has_colour, targets, progress)
    if not any(measured["coverage"] for measured in figures.values()):
        raise no_overlap(cloud, scene.geometries[polygons])
    for number, item in enumerate(objects):
        measured = figures.get(number) or coverage_of(0)
        kept = [
            note for note in item.record.get("notes", ()) if not note.startswith((CloudNote.PREFIX, OUTLINE_EDITED))
        ]
        item.record = {key: value for key, value in item.record.items() if key not in CLOUD_FIELDS} | measured
        item.record["notes"] = kept + measured["notes"]
    scene.sources = list(dict.fromkeys([*scene.sources, cloud.name]))
    heights, noted = (sum(bool(measured.get(key)) for measured in figures.values()) for key in ("height_m", "notes"))
    progress.say(
        f"{heights:,} of {len(objects):,} polygons have a building height; "
        f"{noted + len(objects) - len(figures):,} have notes."
    )


def frame_for(cloud: Cloud, lonlat_geometries: Array) -> Frame:
    middle = mean_position(shapely.bounds(lonlat_geometries)[:, :2])
    return Frame.around(cloud, move_points(middle, WGS84, cloud.placed_crs())[0])


def _nature(item: SceneObject) -> Nature:
    words = (item.fclass or "building").lower().split()
    if "building" in words:
        return Nature.BUILDING
    return Nature.LAND if "_".join(words) in LAND or "landuse" in item.tags else Nature.EITHER


def _survey(cloud: Cloud, frame: Frame, colour: bool, targets: list[Target], progress: Progress) -> dict[int, Figures]:
    """Read file by file. An object on a border waits, with the tiles around it, until its last file has been read."""
    surroundings = Surroundings(targets)
    reached = [
        np.arange(len(targets))
        if file.stated_bounds is None
        else np.sort(surroundings.near(frame.box(file.stated_bounds))[1])
        for file in cloud.files
    ]
    files_left = np.bincount(np.concatenate(reached), minlength=len(targets))
    is_shared = files_left > 1
    needed = [(file, near) for file, near in zip(cloud.files, reached, strict=True) if len(near)]
    shares = np.cumsum([0, *(file.count for file, _ in needed)]) / max(sum(file.count for file, _ in needed), 1)

    figures: dict[int, Figures] = {}
    borders, waiting = Grid(colour), set[int]()
    for number, (file, near) in enumerate(needed):
        own, shared = ([targets[position] for position in near[is_shared[near] == flag]] for flag in (False, True))
        part = progress.part(shares[number], shares[number + 1])
        measured, tiles = survey_file(
            replace(cloud, files=[]), file, frame, colour, own, shared, len(cloud.files) > 1, part
        )
        figures |= measured
        borders.merge(tiles)
        files_left[near] -= 1
        waiting.update(near[is_shared[near]].tolist())
        if ready := sorted(position for position in waiting if not files_left[position]):
            neighbours = [targets[position] for position in np.unique(surroundings.near(surroundings.shapes[ready])[1])]
            figures |= measure_targets(borders, [targets[position] for position in ready], neighbours, part.part(1, 1))
            waiting.difference_update(ready)
            borders = borders.keeping(Surroundings([targets[position] for position in waiting]).include)
    return figures


def no_overlap(cloud: Cloud, lonlat_geometries: Array) -> SpatialLLMError:
    crs = cloud.placed_crs()
    corners = np.concatenate([file.bounds() for file in cloud.files]) @ cloud.matrix[:2, :3].T + cloud.matrix[:2, 3]
    map_corners = shapely.total_bounds(lonlat_geometries).reshape(2, 2)
    return SpatialLLMError(
        f"The map and {cloud.name} do not overlap. In longitude and latitude the map spans "
        f"{_span(map_corners, 5)}, and the "
        f"cloud {_span(move_points(corners, crs, WGS84), 5)} (in {crs.name}, "
        f"{_span(corners, 5 if crs.is_geographic else 0)}). "
        "If the cloud's CRS is wrong, set CLOUD_CRS."
    )


def _span(points: Array, decimals: int) -> str:
    return " to ".join(f"({x:.{decimals}f}, {y:.{decimals}f})" for x, y in (points.min(axis=0), points.max(axis=0)))
