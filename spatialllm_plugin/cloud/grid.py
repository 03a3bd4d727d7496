"""The highest and the lowest point of each cell, kept in tiles that exist only where they are wanted.

A point is packed into one integer: its rank by class, then its height, then its place within the cell. Keeping the
greatest integer of each cell needs no sorting, and gives the same grid in whatever order the points come.
"""

from collections.abc import Callable
from enum import IntEnum

import numpy as np
import shapely

from ..geodesy import Array
from .points import Points

TILE_BITS, SUBCELL_BITS, HEIGHT_BITS = 6, 4, 21
TILE, SUBCELLS = 1 << TILE_BITS, 1 << SUBCELL_BITS
HEIGHT_SHIFT = 2 * SUBCELL_BITS
RANK_SHIFT = HEIGHT_SHIFT + HEIGHT_BITS
HEIGHT_MASK = (1 << HEIGHT_BITS) - 1
LOWEST_M, STEPS_PER_M = -11_000, 100
CACHE_POINTS = 32_768  # worked on at once, so that the temporaries stay in the processor's cache


class Role(IntEnum):
    """What a point is. In a cell's top, a later role wins over an earlier one whatever their heights."""

    NONE = 0
    WATER = 1
    GROUND = 2
    VEGETATION = 3
    UNKNOWN = 4
    BUILDING = 5


NOISE_CLASS = 7
CLASSES = {
    Role.NONE: (NOISE_CLASS, 18, 13, 14, 16),  # noise and wires
    Role.WATER: (9,),
    Role.GROUND: (2, 8, 10, 11, 20),
    Role.VEGETATION: (3, 4, 5),
    Role.BUILDING: (6,),
}
LOW_GROUND = 3  # in a cell's low, marked ground wins over anything else, and water loses
_LOW_RANKS = np.array([0, 1, LOW_GROUND, 2, 2, 2], np.uint32)


def _roles() -> Array:
    """By class, plus 256 if the pulse went on past the point, as it does through leaves."""
    roles = np.array([[Role.UNKNOWN] * 256, [Role.VEGETATION] * 256], np.uint32)
    for role, classes in CLASSES.items():
        roles[:, classes] = role
    return roles.ravel()


_TOP_BITS = _roles() << RANK_SHIFT
_CLASSLESS_TOP_BITS = np.where(_roles(), Role.UNKNOWN, Role.NONE).astype(np.uint32) << RANK_SHIFT
# XOR-ed onto a packed point, these also turn its height over, so that the lowest is the greatest.
_LOW_BITS = _LOW_RANKS[_roles()] << RANK_SHIFT | np.uint32(HEIGHT_MASK << HEIGHT_SHIFT)


def tile_boxes(keys: Array) -> Array:
    rows, columns = split_keys(keys)
    return shapely.box(columns * TILE, rows * TILE, (columns + 1) * TILE, (rows + 1) * TILE)


def split_keys(keys: Array) -> tuple[Array, Array]:
    rows = (keys + 2**31) >> 32
    return rows, keys - (rows << 32)


class Grid:
    def __init__(self, colour: bool, by_role: bool = True) -> None:
        """Unless `by_role`, a cell's top is simply its highest point that is not noise."""
        # Slot 0 takes the points of unwanted tiles. With colour, a top has red, green and blue below its 32 bits.
        self.slots: dict[int, int] = {}
        self.top = np.zeros((1, TILE, TILE), np.uint64 if colour else np.uint32)
        self.low = np.zeros((1, TILE, TILE), np.uint32)
        self.colour = colour
        self._top_bits = _TOP_BITS if by_role else _CLASSLESS_TOP_BITS
        self._used = 1

    @property
    def keys(self) -> Array:
        """The tiles that hold points, each as row * 2**32 + column."""
        return np.array([key for key, slot in self.slots.items() if slot], np.int64)

    def add(self, points: Points, matrix: Array, is_wanted: Callable[[Array], Array]) -> None:
        """`matrix` gives (column, row, metres); `is_wanted` is asked once about the box of each new tile."""
        rows = matrix[:3] * [[SUBCELLS], [SUBCELLS], [STEPS_PER_M]]
        rows[2, 3] += 0.5001 - LOWEST_M * STEPS_PER_M
        shift = colour_shift(points) if self.colour and "red" in points.names else None
        for start in range(0, len(points), CACHE_POINTS):
            part = points.subset(slice(start, start + CACHE_POINTS))
            x, y = (np.floor(part.coordinate(row)).clip(-(2**40), 2**40).astype(np.int64) for row in rows[:2])
            packed = part.coordinate(rows[2]).clip(0, HEIGHT_MASK).astype(np.uint32) << HEIGHT_SHIFT
            packed |= (y.astype(np.uint8) << SUBCELL_BITS) | (x.astype(np.uint8) & (SUBCELLS - 1))
            x >>= SUBCELL_BITS
            y >>= SUBCELL_BITS
            cells = self._slots_of((y >> TILE_BITS << 32) + (x >> TILE_BITS), is_wanted)
            cells |= (y.astype(np.uint16) & (TILE - 1)) << TILE_BITS | (x.astype(np.uint16) & (TILE - 1))
            codes = _codes(part)
            top: Array = packed | self._top_bits.take(codes)
            if self.colour:
                top = top.astype(np.uint64) << np.uint64(32)
                if shift is not None:
                    top |= _rgb(part, shift)
            np.maximum.at(self.top.reshape(-1), cells, top)
            np.maximum.at(self.low.reshape(-1), cells, packed ^ _LOW_BITS.take(codes))

    def _slots_of(self, keys: Array, is_wanted: Callable[[Array], Array]) -> Array:
        """Each point's tile as an offset into the arrays. Points come in runs, so only these are looked up."""
        starts = np.concatenate(([0], np.flatnonzero(keys[1:] != keys[:-1]) + 1))
        distinct, inverse = np.unique(keys[starts], return_inverse=True)
        if new := [key for key in distinct.tolist() if key not in self.slots]:
            self.slots |= dict.fromkeys(new, 0)
            self._allocate(np.array(new)[is_wanted(tile_boxes(np.array(new)))].tolist())
        offsets = np.array([self.slots[key] for key in distinct.tolist()], np.int64) << 2 * TILE_BITS
        return np.repeat(offsets[inverse], np.diff(starts, append=len(keys)))

    def _allocate(self, keys: list[int]) -> None:
        self.slots |= zip(keys, range(self._used, self._used + len(keys)), strict=True)
        self._used += len(keys)
        if self._used > len(self.top):
            for array in (self.top, self.low):
                array.resize(
                    (self._used + self._used // 16 + 64, TILE, TILE), refcheck=False
                )  # in place: no second copy

    def merge(self, other: "Grid", keys: Array | None = None) -> None:
        """Take in the points of another grid's tiles, or of some of them."""
        listed = (other.keys if keys is None else keys).tolist()
        self._allocate([key for key in listed if not self.slots.get(key)])
        for key in listed:
            for mine, theirs in ((self.top, other.top), (self.low, other.low)):
                np.maximum(mine[self.slots[key]], theirs[other.slots[key]], out=mine[self.slots[key]])

    def keeping(self, is_wanted: Callable[[Array], Array]) -> "Grid":
        kept, keys = Grid(self.colour), self.keys
        kept.merge(self, keys[is_wanted(tile_boxes(keys))])
        return kept

    def window(self, column: int, row: int, width: int, height: int) -> tuple[Array, Array]:
        """The packed tops and lows of a rectangle of cells; 0 where there are no points."""
        top, low = np.zeros((height, width), self.top.dtype), np.zeros((height, width), np.uint32)
        for tile_row, rows_here, rows_there in _spans(row, height):
            for tile_column, columns_here, columns_there in _spans(column, width):
                if slot := self.slots.get((tile_row << 32) + tile_column):
                    top[rows_here, columns_here] = self.top[slot, rows_there, columns_there]
                    low[rows_here, columns_here] = self.low[slot, rows_there, columns_there]
        return top, low


def _spans(start: int, length: int) -> list[tuple[int, slice, slice]]:
    """For each tile along one axis: its number, its part of the window, and the window's part of it."""
    spans = []
    for tile in range(start // TILE, (start + length - 1) // TILE + 1):
        first, last = max(start, tile * TILE), min(start + length, (tile + 1) * TILE)
        spans.append((tile, slice(first - start, last - start), slice(first - tile * TILE, last - tile * TILE)))
    return spans


def _codes(points: Points) -> Array:
    names = points.names
    codes = (
        points["classification"].astype(np.uint16) & 255
        if "classification" in names
        else np.zeros(len(points), np.uint16)
    )
    if "withheld" in names and (withheld := points["withheld"]).any():
        codes[withheld != 0] = NOISE_CLASS
    if "return_number" in names and "number_of_returns" in names:
        number = points["return_number"]
        codes |= ((number > 0) & (number < points["number_of_returns"])).astype(np.uint16) << 8
    return codes


def colour_shift(points: Points) -> int:
    """How many bits to drop. LAS asks for 16-bit colour, yet many files hold 8-bit values."""
    return 8 if any(points[band].max(initial=0) > 255 for band in ("red", "green", "blue")) else 0


def _rgb(points: Points, shift: int) -> Array:
    red, green, blue = (points[band].astype(np.uint32) >> shift for band in ("red", "green", "blue"))
    return red << 16 | green << 8 | blue
