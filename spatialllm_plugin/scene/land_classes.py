"""Classes of polygons that are land or water, whatever stands on them."""

GREEN = frozenset({
    "allotments", "cemetery", "farmland", "forest", "garden", "golf_course", "grass", "grassland", "heath", "lawn",
    "meadow", "nature_reserve", "orchard", "park", "recreation_ground", "scrub", "village_green", "vineyard", "wood",
})  # fmt: skip
WATER = frozenset({"basin", "dock", "lake", "pond", "reservoir", "river", "riverbank", "water", "wetland"})
PAVED = frozenset({"pedestrian", "pitch", "playground", "road", "square", "track"})
LAND = GREEN | WATER | PAVED | {"administrative", "beach", "farmyard", "sand"}
