"""Measure the objects that one file covers. This is the unit of work, on this machine or on another."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
import shapely

from ..errors import SpatialLLMError
from ..geodesy import Array
from ..progress import SILENT, Progress
from .building import building_figures, roof_share
from .frame import CELL_M, Frame
from .grid import TILE, Grid, tile_boxes
from .ground import REACH_M
from .land import land_figures
from .notes import CloudNote
from .patch import COARSEST
from .points import CloudFile, Detail
from .roof import read_footprint
from .source import Cloud

MARGIN = REACH_M / CELL_M + 2 * COARSEST  # cells around an object that its measures may look at
LARGEST_BUILDING_M = 1500
BUILT_SHARE = 0.8

Figures = dict[str, Any]


class Nature(Enum):
    BUILDING = auto()
    LAND = auto()
    EITHER = auto()  # such as a school, which may be its building or its grounds: the cloud decides


@dataclass(frozen=True)
class Target:
    number: int
    shape: Any  # in cells
    nature: Nature
    area_m2: float


class Surroundings:
    """The cells that some targets' measures depend on."""

    def __init__(self, targets: list[Target]) -> None:
        self.shapes = np.array([target.shape for target in targets], object)
        self._tree = shapely.STRtree(self.shapes)

    def near(self, boxes: Array) -> Array:
        """Pairs of a box's position and a target's."""
        return self._tree.query(widened(boxes))

    def include(self, boxes: Array) -> Array:
        boxes_near, targets = self.near(boxes)
        # A long diagonal object needs little of its own box.
        bounds = shapely.bounds(self.shapes[targets])
        is_long = (bounds[:, 2:] - bounds[:, :2]).max(axis=1) > LARGEST_BUILDING_M / CELL_M
        shapely.prepare(self.shapes[targets[is_long]])
        needed = ~is_long
        needed[is_long] = shapely.intersects(self.shapes[targets[is_long]], widened(boxes[boxes_near[is_long]]))
        return np.bincount(boxes_near[needed], minlength=len(boxes)) > 0


def widened(shapes: Any) -> Array:
    return shapely.box(*(shapely.bounds(shapes).reshape(-1, 4) + np.array([-1, -1, 1, 1]) * MARGIN).T)


def survey_file(
    cloud: Cloud,
    file: CloudFile,
    frame: Frame,
    colour: bool,
    own: list[Target],
    shared: list[Target],
    check_bounds: bool,
    progress: Progress = SILENT,
) -> tuple[dict[int, Figures], Grid]:
    """The figures of the targets that only this file covers, and the tiles around those that it shares with others."""
    surroundings = Surroundings(own + shared)
    areas = frame.to_file(widened(surroundings.shapes))
    grid, done = Grid(colour), 0
    for points in cloud.read(
        file, Detail.COLOUR if colour else Detail.SHAPE, None if areas is None else shapely.STRtree(areas)
    ):
        progress.step(0.8 * min(done / file.count, 1))
        grid.add(points, frame.matrix, surroundings.include)
        done += len(points)
    if check_bounds and file.stated_bounds is not None:
        reached = tile_boxes(np.array(list(grid.slots), np.int64))
        if not shapely.dwithin(reached, frame.box(file.stated_bounds), TILE / 8).all():
            raise SpatialLLMError(
                f"{file.path.name} has points outside the bounds in its header, so its neighbours cannot be "
                "matched to it. "
                "Write it again, for example with QGIS's 'Convert format'."
            )
    return measure_targets(grid, own, own + shared, progress.part(0.8, 1)), grid.keeping(Surroundings(shared).include)


def measure_targets(
    grid: Grid, targets: list[Target], neighbours: list[Target], progress: Progress
) -> dict[int, Figures]:
    buildings = shapely.STRtree(
        [target.shape for target in neighbours if target.nature is Nature.BUILDING and _fits(target)]
    )

    def buildings_near(area: Any) -> Array:
        return buildings.geometries[buildings.query(area)]

    figures = {}
    for target in progress.each(targets):
        if target.nature is not Nature.LAND and _fits(target):
            readings = [read_footprint(grid, part, buildings_near) for part in _parts(target.shape)]
            if target.nature is Nature.BUILDING or roof_share(readings) >= BUILT_SHARE:
                figures[target.number] = building_figures(readings, target.area_m2)
                continue
        figures[target.number] = land_figures(grid, target.shape, progress)
        if target.nature is Nature.BUILDING:
            figures[target.number]["notes"].append(CloudNote.TOO_LARGE.format(LARGEST_BUILDING_M))
    return figures


def _parts(shape: Any) -> Any:
    return getattr(shape, "geoms", [shape])


def _fits(target: Target) -> bool:
    # What may be either is not worth reading as a roof when it is the size of a district.
    limit = LARGEST_BUILDING_M / CELL_M / (1 if target.nature is Nature.BUILDING else 4)
    return all(
        max(right - left, top - bottom) <= limit
        for left, bottom, right, top in (part.bounds for part in _parts(target.shape))
    )
