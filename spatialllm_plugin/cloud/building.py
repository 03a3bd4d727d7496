"""A building's figures, and the reasons for those that it lacks."""

from typing import Any

import numpy as np

from ..scene.fields import FLOOR_M
from .colour_names import median_colour_name
from .ground import REACH_M
from .masks import quantile
from .notes import CloudNote, coverage_of
from .roof import Reading

ROOF_SHARE = 0.95
LEAST_COVERAGE = 0.25  # for a height
VOLUME_COVERAGE = 0.9
LEAST_ROOF_SHARE = 0.15  # of what is covered: less is a neighbour's eave or a parked lorry
PITCHED_SLOPE = 0.12
STEP_M = 2.0


def roof_share(readings: list[Reading]) -> float:
    covered = sum(reading.covered for reading in readings)
    return sum(reading.covered - reading.bare for reading in readings if reading.roof.size) / covered if covered else 0


def building_figures(readings: list[Reading], area_m2: float) -> dict[str, Any]:
    """From the readings of all its parts."""
    covered = sum(reading.covered for reading in readings)
    figures = coverage_of(covered / sum(reading.area for reading in readings))
    notes = figures["notes"]
    if figures["coverage"] < LEAST_COVERAGE:
        return figures
    grounded = [(reading, reading.ground_m) for reading in readings if reading.ground_m is not None]
    if sum(reading.covered for reading, _ in grounded) < VOLUME_COVERAGE * covered:
        notes.append(CloudNote.NO_GROUND.format(REACH_M))
        return figures
    ground_m = sum(reading.area * level for reading, level in grounded) / sum(reading.area for reading, _ in grounded)
    figures["ground_m"] = round(ground_m, 2)

    bare, hidden = (
        sum(reading.bare for reading in readings) / covered,
        sum(reading.hidden for reading in readings) / covered,
    )
    if roof_share(readings) < LEAST_ROOF_SHARE or hidden > 1 - LEAST_ROOF_SHARE:
        notes.append(CloudNote.NOTHING_STANDS if bare > 0.25 else CloudNote.NO_ROOF)
        return figures
    roof = np.concatenate([reading.roof for reading in readings])
    figures["height_m"] = round(quantile(roof, ROOF_SHARE) - ground_m, 2)
    if figures["coverage"] >= VOLUME_COVERAGE:
        summed = sum(
            (reading.roof.mean() - level) * (reading.covered - reading.bare)
            for reading, level in grounded
            if reading.roof.size
        )
        figures["volume_m3"] = round(float(summed) / covered * area_m2, 1)
    else:
        notes.append(CloudNote.NO_VOLUME)
    if bare > 0.15:
        notes.append(CloudNote.PARTLY_BARE.format(bare))
    if hidden > 0.3:
        notes.append(CloudNote.PARTLY_HIDDEN.format(hidden))

    slopes = np.concatenate([reading.slopes for reading in readings])
    if quantile(slopes, 0.5) > PITCHED_SLOPE:
        figures["roof_shape"], top_floor = "pitched", quantile(roof, 0.25)
    else:
        top_floor = quantile(roof, 0.9)
        figures["roof_shape"] = "stepped" if top_floor - quantile(roof, 0.1) > STEP_M else "flat"
    figures["floors_estimate"] = max(1, round((top_floor - ground_m) / FLOOR_M))
    colours = [reading.rgb for reading in readings if reading.rgb is not None]
    if colours and (name := median_colour_name(np.concatenate(colours))):
        figures["roof_colour"] = name
    return figures
