"""What a measurement says about its own quality."""

from typing import Any

WHOLE_COVERAGE = 0.995


class CloudNote:
    """Each starts with `PREFIX`, so that measuring again replaces these notes and no others."""

    PREFIX = "Cloud: "
    OUTSIDE = PREFIX + "no points cover this object."
    PARTLY_COVERED = PREFIX + "points cover only {:.0%} of this object."
    NO_VOLUME = PREFIX + "the height is that of the covered part, and the volume is unknown."
    NO_GROUND = PREFIX + "no ground is visible within {:.0f} m, so nothing was measured."
    NOTHING_STANDS = PREFIX + "nothing stands on this footprint; it may be demolished or not yet built."
    NO_ROOF = PREFIX + "no roof was found; it may be under trees, or too small for so few points."
    PARTLY_BARE = PREFIX + "{:.0%} of the footprint is open ground."
    PARTLY_HIDDEN = PREFIX + "{:.0%} of the roof is hidden or unclear, and was filled in from the rest."
    NO_DATUM = PREFIX + "aligned without elevations, so the ground level is unknown."
    TOO_LARGE = PREFIX + "over {:.0f} m across, so it was measured as land."


def coverage_of(share: float) -> dict[str, Any]:
    """The start of an object's figures."""
    notes = [CloudNote.PARTLY_COVERED.format(share) if share else CloudNote.OUTSIDE] if share < WHOLE_COVERAGE else []
    return {"coverage": round(min(float(share), 1.0), 3), "notes": notes}
