"""Measure a scene's polygons from a point cloud."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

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
from .survey import Figures, FileJob, Findings, Nature, Runner, Surroundings, Target, measure_targets, run_here
from .walls import Walls


@dataclass(frozen=True)
class Survey:
    frame: Frame
    targets: list[Target]
    figures: dict[int, Figures]  # by the polygon's number
    walls: dict[int, Walls]  # around a sample of the buildings


def measure_objects(
    scene: Scene, cloud: Cloud, colour: bool = True, progress: Progress = SILENT, run: Runner = run_here
) -> None:
    record_survey(scene, cloud, survey_scene(scene, cloud, colour, progress=progress, run=run), progress)


def survey_scene(
    scene: Scene,
    cloud: Cloud,
    colour: bool,
    with_walls: bool = False,
    progress: Progress = SILENT,
    run: Runner = run_here,
) -> Survey:
    polygons = scene.of_kind("polygon")
    if not len(polygons):
        raise SpatialLLMError("The map has no polygons to measure.")
    frame = frame_for(cloud, scene.geometries[polygons])
    targets = [
        Target(number, shape, _nature(scene.objects[position]), scene.objects[position].record["area_m2"])
        for number, (position, shape) in enumerate(
            zip(polygons, frame.to_cells(scene.geometries[polygons], cloud), strict=True)
        )
        if shape is not None
    ]
    findings = _survey(cloud, frame, colour and cloud.has_colour, targets, with_walls, progress, run)
    return Survey(frame, targets, findings.figures, findings.walls)


def record_survey(scene: Scene, cloud: Cloud, survey: Survey, progress: Progress) -> None:
    """Put the figures of each polygon into its record, in place of any from an earlier cloud."""
    polygons, figures = scene.of_kind("polygon"), survey.figures
    objects = [scene.objects[position] for position in polygons]
    if not any(measured["coverage"] for measured in figures.values()):
        raise no_overlap(cloud, scene.geometries[polygons])
    for number, item in enumerate(objects):
        measured = figures.get(number) or coverage_of(0)
        if not cloud.has_elevation and measured.pop("ground_m", None) is not None:
            measured["notes"].append(CloudNote.NO_DATUM)
        kept = item.notes_without(CloudNote.PREFIX, OUTLINE_EDITED)
        item.record = {key: value for key, value in item.record.items() if key not in CLOUD_FIELDS} | measured
        item.record["notes"] = kept + measured["notes"]
    scene.sources = list(dict.fromkeys([*scene.sources, f"{cloud.name}, {cloud.placement}".rstrip(", ")]))
    heights, noted = (sum(bool(measured.get(key)) for measured in figures.values()) for key in ("height_m", "notes"))
    progress.say(
        f"{heights:,} of {len(objects):,} polygons have a building height; "
        f"{noted + len(objects) - len(figures):,} have notes."
    )


def frame_for(cloud: Cloud, lonlat_geometries: Array) -> Frame:
    middle = mean_position(shapely.bounds(lonlat_geometries)[:, :2])
    return Frame.around(cloud, move_points(middle, WGS84, cloud.placed_crs())[0])


def is_footprint(item: SceneObject) -> bool:
    return item.kind == "polygon" and _nature(item).suggests_building(item.record["area_m2"])


def _nature(item: SceneObject) -> Nature:
    words = (item.fclass or "building").lower().split()
    if "building" in words:
        return Nature.BUILDING
    return Nature.LAND if "_".join(words) in LAND or "landuse" in item.tags else Nature.EITHER


def _survey(
    cloud: Cloud, frame: Frame, colour: bool, targets: list[Target], with_walls: bool, progress: Progress, run: Runner
) -> Findings:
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
    findings, borders, waiting = Findings(wall_limit=float(with_walls)), Grid(colour), set[int]()

    def jobs() -> Iterator[FileJob]:
        for file, near in needed:
            own, shared = ([targets[position] for position in near[is_shared[near] == flag]] for flag in (False, True))
            yield FileJob(
                replace(cloud, files=[file]), frame, colour, own, shared, len(cloud.files) > 1, findings.wall_limit
            )

    results = run(jobs(), [file.count for file, _ in needed], progress)
    for (_, near), (found, tiles) in zip(needed, results, strict=True):
        findings.add(found)
        borders.merge(tiles)
        files_left[near] -= 1
        waiting.update(near[is_shared[near]].tolist())
        if ready := sorted(position for position in waiting if not files_left[position]):
            neighbours = [targets[position] for position in np.unique(surroundings.near(surroundings.shapes[ready])[1])]
            quiet = progress.aside()
            findings.add(
                measure_targets(
                    borders, [targets[position] for position in ready], neighbours, findings.wall_limit, quiet
                )
            )
            waiting.difference_update(ready)
            borders = borders.keeping(Surroundings([targets[position] for position in waiting]).include)
    return findings


def no_overlap(cloud: Cloud, lonlat_geometries: Array) -> SpatialLLMError:
    crs = cloud.placed_crs()
    corners = cloud.corners[:, :2]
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
