"""What OpenStreetMap's tags, and fields named like them, say about an object."""

import re
from typing import Any

from .fields import as_text

OSM_CREDIT = "© OpenStreetMap contributors, ODbL"
# In order of precedence: the first that is set gives the class.
CLASS_KEYS = (
    "amenity", "shop", "tourism", "leisure", "healthcare", "emergency", "office", "craft", "historic", "highway",
    "railway", "public_transport", "aeroway", "aerialway", "waterway", "natural", "landuse", "man_made", "power",
    "military", "barrier", "place", "boundary", "entrance", "sport", "building:part",
)  # fmt: skip
# Every other field stays out of the scene, and so out of what a model is sent.
KEPT_KEYS = frozenset({
    *CLASS_KEYS, "name:en", "alt_name", "old_name", "short_name", "official_name", "ref", "address", "levels", "height",
    "opening_hours", "cuisine", "religion", "capacity", "wheelchair", "roof:shape", "roof:colour", "building:material",
    "oneway", "oneway:bicycle", "junction", "bridge", "tunnel", "layer", "maxspeed", "lanes", "surface", "lit",
    "access", "foot", "bicycle", "motor_vehicle",
})  # fmt: skip
_RENAMED = {"building:levels": "levels", "building_levels": "levels", "floors": "levels", "name_en": "name:en"}
# Geofabrik's letters for the values of OpenStreetMap.
_LETTERS: dict[str, dict[str, str | None]] = {
    "oneway": {"F": "yes", "T": "-1", "B": None},
    "bridge": {"T": "yes", "F": None},
    "tunnel": {"T": "yes", "F": None},
    "layer": {"0": None},
    "maxspeed": {"0": None},
}
_HSTORE_PAIR = re.compile(r'"((?:[^"\\]|\\.)*)"=>"((?:[^"\\]|\\.)*)"')
_ESCAPE = re.compile(r"\\(.)")


def unpack_other_tags(row: dict[str, Any]) -> None:
    """GDAL packs most of an OSM object's tags into one field."""
    packed = row.pop("other_tags", None)
    if isinstance(packed, str):
        packed = {key: _ESCAPE.sub(r"\1", value) for key, value in _HSTORE_PAIR.findall(packed)}
    if isinstance(packed, dict):
        row.update(packed)


def osm_class(row: dict[str, Any]) -> tuple[str | None, str | None]:
    """Class and type in Geofabrik's manner: ("building", "school"), ("residential", None)."""
    use = None
    for key in CLASS_KEYS:
        if key in row and (value := as_text(row[key])) not in (None, "no"):
            use = key if value == "yes" or key in ("entrance", "building:part") else value
            break
    building = as_text(row.get("building"))
    if building not in (None, "no"):
        return "building", use if building == "yes" else building
    return use or ("address" if "addr:housenumber" in row else None), None


def kept_tags(row: dict[str, Any]) -> dict[str, str]:
    tags = {}
    for key, cell in row.items():
        key = _RENAMED.get(key, key)
        if key in KEPT_KEYS and (text := as_text(cell)) and (value := _LETTERS.get(key, {}).get(text, text)):
            tags[key] = value
    if address := " ".join(str(row[key]) for key in ("addr:street", "addr:housenumber") if key in row):
        tags["address"] = address
    return tags
