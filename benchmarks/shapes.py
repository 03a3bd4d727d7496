"""The cloud algorithms on inputs that are not one square city."""

import csv
import json
from pathlib import Path
from typing import Any

import laspy
import numpy as np
import shapely
from clouds import SMALL, buildings
from timing import INPUTS, Lines, algorithm, city

FOLDER = INPUTS / "shapes"
US_UTM = {"type": "name", "properties": {"name": "EPSG:32618"}}


def write_map(name: str, fclass: str, polygons: list[Any]) -> Path:
    features = [
        {"type": "Feature", "properties": {"fclass": fclass}, "geometry": polygon.__geo_interface__}
        for polygon in polygons
    ]
    (path := FOLDER / f"{name}.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "crs": US_UTM, "features": features})
    )
    return path


def cases() -> dict[str, tuple[Path, object]]:
    """A cloud of 9 M points and its polygons, for each shape."""
    source = city(SMALL)
    (FOLDER / "apart").mkdir(parents=True, exist_ok=True)
    cloud, dice = laspy.read(source / "cloud.laz"), np.random.default_rng(1)
    cloud[dice.permutation(len(cloud))].write(FOLDER / "shuffled.laz")
    middle = (cloud.header.mins + cloud.header.maxs)[:2] / 2
    turns = np.linspace(0, 2 * np.pi, 50_000, endpoint=False)
    wavy = shapely.Polygon(middle + (400 + 20 * np.sin(500 * turns))[:, None] * np.c_[np.cos(turns), np.sin(turns)])
    park = shapely.box(*cloud.header.mins[:2], *cloud.header.maxs[:2])

    # A flat strip of 20 km by 45 m with a house every 40 m; then its two halves 50 km apart.
    along, across = np.sort(dice.uniform(0, 20_000, len(cloud))), dice.uniform(-22.5, 22.5, len(cloud))
    on_house = (along % 40 < 12) & (np.abs(across) < 6)
    cloud.z, cloud.classification = 10 + 7.0 * on_house, np.where(on_house, 6, 2)
    listed = {}
    for name, gap in (("corridor", 0), ("apart", 50_000)):

        def place(u: Any, v: Any, gap: float = gap) -> Any:
            return middle + np.c_[u + gap * (u >= 10_000) - v, u + gap * (u >= 10_000) + v] * 0.5**0.5

        cloud.x, cloud.y = place(along, across).T
        for path, kept in (
            {"corridor.laz": along >= 0}.items()
            if not gap
            else {"apart/a.laz": along < 10_000, "apart/b.laz": along >= 10_000}.items()
        ):
            cloud[kept].write(FOLDER / path)
        houses = [
            shapely.Polygon(place(np.array([u, u + 12, u + 12, u]), np.array([-6, -6, 6, 6])))
            for u in range(0, 20_000, 40)
        ]
        listed[name] = write_map(name, "building", houses)
    return {
        "a square city": (source / "cloud.laz", buildings(source)),
        "shuffled": (FOLDER / "shuffled.laz", buildings(source)),
        "a diagonal corridor": (FOLDER / "corridor.laz", listed["corridor"]),
        "two tiles 50 km apart": (FOLDER / "apart", listed["apart"]),
        "50,000 vertices": (source / "cloud.laz", write_map("wavy", "park", [wavy])),
        "a park over all": (source / "cloud.laz", write_map("park", "park", [park])),
    }


def odd_shapes() -> Lines:
    drawn = set()
    for name, (cloud, polygons) in cases().items():
        costs = {"measure": algorithm("measureobjects", 1, INPUT=polygons, CLOUD=cloud, OUTPUT="out.csv")}
        rows = list(csv.DictReader((INPUTS / "last/out.csv").read_text().splitlines()))
        assert all(row["height_m"] or row["tree_cover"] for row in rows), f"{name}: a polygon has no figures"
        costs["segment"] = algorithm("segmentcloud", 1, INPUT=polygons, CLOUD=cloud, OUTPUT="out.laz")
        if cloud not in drawn:
            costs["top view"] = algorithm("topview", 1, CLOUD=cloud, OUTPUT="a.tif")
            drawn.add(cloud)
        yield f"9 M points, {name}", "; ".join(f"{step} {cost}" for step, cost in costs.items())
