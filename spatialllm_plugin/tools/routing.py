"""Tools that follow the roads."""

from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np
import shapely

from .arguments import FCLASS, LIMIT, PLACE, Argument, ToolError
from .atlas import Atlas, Place, brief
from .nearness import FROM_TO
from .network import GAP, SNAP_M, Network
from .paths import OFF_ROAD, OFF_ROAD_COST, UNRESTRICTED, Entrances, Path, Restrictions, shortest_path
from .registry import Result, listing, tool
from .road_rules import METRES_A_MINUTE
from .steps import roads_in_order, steps, stretches

MODE = Argument("string", default="walk", choices=tuple(METRES_A_MINUTE))
PLACES = Argument("array", item=replace(PLACE, description=""))
MOST_STEPS = 60
AVOID_POINT_M = 15.0
UNLISTED_COST = 10.0
HULL_CELL_M = 40.0


@tool(
    FROM_TO
    | {
        "via": replace(PLACES, description="stops, in order"),
        "avoid": replace(PLACES, description="roads or places to keep off"),
        "mode": MODE,
    }
)
def route(atlas: Atlas, start: Place, end: Place, via: list[str] | None, avoid: list[str] | None, mode: str) -> Result:
    """The shortest way along the roads, with the roads in order and turn-by-turn steps."""
    network = atlas.network(mode)
    restrictions = _avoiding(atlas, network, [atlas.resolve(text) for text in avoid]) if avoid else UNRESTRICTED
    stops = [start, *map(atlas.resolve, via or ()), end]
    legs = [shortest_path(network, first, second, restrictions) for first, second in pairwise(stops)]
    result = _described(atlas, reduce(Path.then, legs), mode)
    return result | ({"legs_m": [round(float(leg.lengths.sum())) for leg in legs]} if via else {})


@tool(FROM_TO | {"roads": replace(PLACES, description="in order", required=True), "mode": MODE})
def check_route(atlas: Atlas, start: Place, end: Place, roads: list[str], mode: str) -> Result:
    """Test a proposed route: go from one place to another keeping to the given roads, and compare with the shortest."""
    network = atlas.network(mode)
    proposed = [_pieces(atlas, atlas.resolve(text)) for text in roads]
    listed = [position for pieces in proposed for position in pieces]
    path = shortest_path(
        network, start, end, Restrictions(np.where(np.isin(network.road, [*listed, GAP]), 1, UNLISTED_COST))
    )
    runs = [run for run in stretches(path) if run[0] >= 0]
    taken = iter(road for road, _, _ in runs)
    return {
        "follows_them_in_order": all(any(road in pieces for road in taken) for pieces in proposed),
        "on_other_roads_m": round(sum(to - since for road, since, to in runs if road not in listed)),
        "shortest_m": round(float(shortest_path(network, start, end).lengths.sum()), 1),
    } | _described(atlas, path, mode)


@tool(
    {
        "place": PLACE,
        "minutes": Argument("number", required=True, range=(0.1, 240)),
        "mode": MODE,
        "fclass": FCLASS,
        "limit": LIMIT,
    }
)
def reach(atlas: Atlas, place: Place, minutes: float, mode: str, fclass: str | None, limit: int) -> Result:
    """What can be reached along the roads within some minutes, soonest first, and the area that it spans."""
    network, speed = atlas.network(mode), METRES_A_MINUTE[mode]
    entrances = Entrances(network, place, UNRESTRICTED)
    entrances.costs /= OFF_ROAD_COST
    to_nodes = entrances.spread(None, minutes * speed)[0][:-1]
    edges, shares, off_road = network.doorsteps
    along = np.column_stack([shares, 1 - shares]).clip(1e-9) * network.costs[edges]
    metres = (to_nodes[network.ends[edges]] + along).min(axis=1)
    for edge, share, cost in zip(entrances.edges, entrances.shares, entrances.costs, strict=True):
        beside = np.flatnonzero(edges == edge)
        ahead = shares[beside] - share
        metres[beside] = np.minimum(
            metres[beside], cost + np.abs(ahead).clip(1e-9) * network.costs[edge, (ahead < 0).astype(int)]
        )
    metres += off_road
    reached = np.flatnonzero(metres <= minutes * speed)
    points = np.vstack([place.point, network.nodes[np.isfinite(to_nodes)], atlas.scene.flat_centres[reached]])
    cell = max(HULL_CELL_M, np.ptp(points, axis=0).max() / 40)
    points = points[np.unique((points // cell) @ [1, 1j], return_index=True)[1]]
    area = shapely.concave_hull(shapely.multipoints(points), 0.2).buffer(cell / 2, quad_segs=2)

    allowed = atlas.of_class(fclass) if fclass else ~atlas.is_line
    reached = reached[allowed[reached] & (reached != place.position)]
    found = listing(
        "objects",
        reached[np.argsort(metres[reached], kind="stable")].tolist(),
        limit,
        lambda position: brief(atlas.objects[position]) | {"minutes": round(float(metres[position]) / speed, 1)},
    )
    return {"count": len(reached), "speed_km_h": speed * 0.06, "area": atlas.scene.plane.unflatten(area)} | found


def _pieces(atlas: Atlas, place: Place) -> list[int]:
    """A road that is called by its name is all the lines of that name."""
    if place.item is None:
        raise ToolError("A road must be given by its id or name.")
    return [atlas.scene.positions[item.id] for item in (place.item, *place.namesakes) if item.kind == "line"]


def _avoiding(atlas: Atlas, network: Network, places: list[Place]) -> Restrictions:
    factors, areas = np.ones(len(network.road)), []
    for place in places:
        if place.item and place.item.kind == "line" and np.isin(pieces := _pieces(atlas, place), network.roads).any():
            factors[np.isin(network.road, pieces)] = np.inf
        else:
            areas.append(place.shape if place.shape.area else place.shape.buffer(AVOID_POINT_M))
            factors[network.tree.query(areas[-1], "intersects")] = np.inf
    return Restrictions(factors, shapely.union_all(areas) if areas else None)


def _described(atlas: Atlas, path: Path, mode: str) -> Result:
    length = float(path.lengths.sum())
    result: Result = {
        "length_m": round(length, 1),
        "off_road_m": round(float(path.lengths[path.roads == OFF_ROAD].sum()), 1),
        "minutes": round(length / METRES_A_MINUTE[mode], 1),
        **listing("roads", roads_in_order(atlas, path), MOST_STEPS),
        **listing("steps", steps(atlas, path), MOST_STEPS),
        "line": atlas.scene.plane.unflatten(shapely.LineString(path.points)),
    }
    if gaps := [end - start for road, start, end in stretches(path) if road == GAP]:
        how = "bridged" if max(gaps) > SNAP_M else "snapped"
        result["note"] = (
            f"The map's roads do not meet everywhere: {len(gaps)} gaps of up to {max(gaps):.0f} m were {how}, and "
            "may not be passable."
        )
    return result
