"""Each object's neighbours (`spatial`) and what a buffer around it touches (`topology`)."""

from typing import Any

import numpy as np
import shapely

from ..geodesy import Array, bearings_and_distances, wind
from ..progress import SILENT, Progress
from .fields import BUFFER_LIMIT, BUFFER_M, LAYER_NAMES, NEIGHBOUR_COUNT, NEIGHBOUR_RADIUS_M
from .objects import Scene

BLOCK = 2000  # objects handled at once: bounds the memory, and the wait for a cancel


def relate(scene: Scene, progress: Progress = SILENT) -> None:
    """Give every polygon its relations, with the default settings."""
    polygons = scene.of_kind("polygon")
    find_neighbours(scene, polygons, NEIGHBOUR_COUNT, NEIGHBOUR_RADIUS_M, progress.part(0, 0.2))
    buffer_topology(scene, polygons, BUFFER_M, BUFFER_LIMIT, progress.part(0.2, 1))


def find_neighbours(scene: Scene, members: Array, count: int, radius_m: float, progress: Progress = SILENT) -> None:
    """Set `spatial`: the nearest other members, centre to centre, with their direction as seen from the object."""
    from scipy.spatial import cKDTree

    if not len(members):
        return
    tree = cKDTree(scene.flat_centres[members])
    ranks = np.arange(1, min(count + 1, len(members)) + 1)
    for block in progress.each(_blocks(members)):
        # The plane only proposes: the slack covers its distortion.
        _, found = tree.query(scene.flat_centres[block], k=ranks, distance_upper_bound=radius_m * 1.1)
        rows, columns = np.nonzero(found < len(members))
        subjects, others = block[rows], members[found[rows, columns]]
        bearings, distances = bearings_and_distances(scene.centres[subjects], scene.centres[others])
        lists: dict[int, list[dict[str, Any]]] = {subject: [] for subject in block.tolist()}
        for subject, other, bearing, distance in zip(
            subjects.tolist(), others.tolist(), bearings.tolist(), distances.round(1).tolist(), strict=True
        ):
            if other != subject and distance <= radius_m and len(lists[subject]) < count:
                item = scene.objects[other]
                direction = wind(bearing) if distance else None
                lists[subject].append(
                    {"id": item.id, "name": item.name, "direction": direction, "distance_m": distance}
                )
        for subject, entries in lists.items():
            scene.objects[subject].record["spatial"] = entries


def buffer_topology(
    scene: Scene, subjects: Array, distance_m: float, limit: int = 0, progress: Progress = SILENT
) -> None:
    """Set `topology`: the objects within a distance, outline to outline, nearest first; `limit` of each kind, or
    all.
    """
    boxes = shapely.bounds(scene.shapes)
    groups = {layer: scene.of_kind(kind) for kind, layer in reversed(LAYER_NAMES.items())}
    trees = {layer: shapely.STRtree(scene.shapes[members]) for layer, members in groups.items()}
    for block in progress.each(_blocks(subjects)):
        for subject in block.tolist():
            scene.objects[subject].record["topology"] = {layer: [] for layer in groups}
        reach = shapely.box(*(boxes[block] + np.array([-1, -1, 1, 1]) * distance_m * 1.1).T)
        for layer, members in groups.items():
            rows, columns = trees[layer].query(reach)
            pairs = np.array([block[rows], members[columns]])
            pairs, gaps = _nearest_pairs(
                scene, boxes, pairs[:, pairs[0] != pairs[1]], distance_m, limit or len(members)
            )
            for subject, other, gap in zip(*pairs.tolist(), gaps.round(1).tolist(), strict=True):
                item = scene.objects[other]
                scene.objects[subject].record["topology"][layer].append(
                    {"id": item.id, "name": item.name, "distance_m": gap}
                )


def _nearest_pairs(scene: Scene, boxes: Array, pairs: Array, distance_m: float, limit: int) -> tuple[Array, Array]:
    """Each subject's nearest pairs. The gap between two boxes is a floor that spares most exact distances."""
    first, second = boxes[pairs[0]], boxes[pairs[1]]
    apart = np.maximum(np.maximum(first[:, :2] - second[:, 2:], second[:, :2] - first[:, 2:]), 0)
    floors = np.hypot(*apart.T) * (1 if np.abs(first).max(initial=0) < scene.plane.TRUE_WITHIN_M else 0.9)
    order = np.lexsort((floors, pairs[0]))
    order = order[floors[order] <= distance_m]
    pairs, floors = pairs[:, order], floors[order]

    gaps = np.full(len(floors), np.inf)
    likely = _ranks(pairs[0]) < limit
    gaps[likely] = scene.plane.gaps(*scene.shapes[pairs[:, likely]])
    farthest = np.zeros(len(boxes))
    np.maximum.at(farthest, pairs[0, likely], gaps[likely])
    possible = ~likely & (floors < farthest[pairs[0]])
    gaps[possible] = scene.plane.gaps(*scene.shapes[pairs[:, possible]])

    order = np.flatnonzero(gaps <= distance_m)
    order = order[np.lexsort((pairs[1, order], gaps[order], pairs[0, order]))]
    order = order[_ranks(pairs[0, order]) < limit]
    return pairs[:, order], gaps[order]


def _ranks(sorted_groups: Array) -> Array:
    return np.arange(len(sorted_groups)) - np.searchsorted(sorted_groups, sorted_groups)


def _blocks(positions: Array) -> list[Array]:
    return [positions[start : start + BLOCK] for start in range(0, len(positions), BLOCK)]


def refresh_relations(scene: Scene, geometry_edited: bool, progress: Progress = SILENT) -> None:
    """Bring stored relations in line with the objects, which may have been renamed, moved, added or deleted."""
    related = [item for item in scene.objects if "spatial" in item.record or "topology" in item.record]
    kinds = {item.kind for item in related}
    members = np.flatnonzero([item.kind in kinds for item in scene.objects])
    layers = {LAYER_NAMES[kind] for kind in {item.kind for item in scene.objects}}
    spatial = [item.record["spatial"] for item in related if "spatial" in item.record]
    topology = [
        entries for item in related for layer, entries in item.record.get("topology", {}).items() if layer in layers
    ]

    stale = geometry_edited
    for entry in (entry for entries in spatial + topology for entry in entries if entry.get("id")):
        if entry["id"] in scene.positions:
            entry["name"] = scene[entry["id"]].name
        else:
            stale = True
    if not (stale and related):
        return
    if spatial:
        count, radius_m = _settings(spatial, NEIGHBOUR_COUNT, NEIGHBOUR_RADIUS_M)
        find_neighbours(scene, members, count, radius_m, progress)
    if topology:
        limit, distance_m = _settings(topology, BUFFER_LIMIT, BUFFER_M)
        buffer_topology(scene, members, distance_m, limit, progress)


def _settings(lists: list[list[dict[str, Any]]], count: int, distance_m: float) -> tuple[int, float]:
    """A count and a distance that reach at least as far as the stored lists did."""
    distances = (entry.get("distance_m") or 0 for entries in lists for entry in entries)
    return max(count, *map(len, lists)), max(distance_m, max(distances, default=0))
