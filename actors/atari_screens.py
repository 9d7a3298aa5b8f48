"""From an Atari's last two screens to one frame of 84×84: their maximum, shrunk by area.

The bytes are those of OpenCV's INTER_AREA, but only pixels whose source has changed are worked out.
"""

import math

import numba
import numpy as np

from qfleet.core.kernels import kernel
from qfleet.core.spaces import Array

SIDE = 84


class Screens:
    """For one console, which draws into `pair`."""

    def __init__(self, height: int, width: int) -> None:
        self.pair = np.zeros((2, height, width), np.uint8)
        self._pooled = np.zeros((height, width), np.uint8)
        self._frame = np.zeros((SIDE, SIDE), np.uint8)
        self._taps = (*_taps(height), *_taps(width))

    def frame(self) -> Array:
        """It is overwritten by the next call."""
        _shrink(self.pair, self._pooled, self._frame, *self._taps)
        return self._frame


def _taps(size: int) -> tuple[Array, Array]:
    """Along one axis: the pixels [SIDE, taps] that each new one covers, and its share in each."""
    span = size / SIDE
    starts = np.arange(SIDE)[:, np.newaxis] * span
    pixels = np.floor(starts) + np.arange(math.ceil(span) + 1)
    overlaps = (np.minimum(pixels + 1, starts + span) - np.maximum(pixels, starts)).clip(0)
    used = (overlaps > 1e-6).any(axis=0)
    shares = (overlaps / span).astype(np.float32)
    return pixels[:, used].clip(max=size - 1).astype(np.uintp), shares[:, used]


@kernel
def _shrink(
    pair: Array,
    pooled: Array,
    frame: Array,
    rows: Array,
    row_shares: Array,
    columns: Array,
    column_shares: Array,
) -> None:
    height, width = pooled.shape
    changes, moved = np.empty((height, width), np.uint8), np.empty(height, np.uint8)
    for y in range(height):
        first, second, old, change, most = (
            pair[0, y],
            pair[1, y],
            pooled[y],
            changes[y],
            np.uint8(0),
        )
        for x in range(width):
            change[x] = max(first[x], second[x]) ^ old[x]
        for x in range(width):
            old[x] ^= change[x]
            most = max(most, change[x])
        moved[y] = most
    merged = np.empty(width, np.uint8)
    for y in range(SIDE):
        if not _any_of(moved, rows, y):
            continue
        merged[:] = 0
        for i in range(rows.shape[1]):
            change = changes[rows[y, i]]
            for x in range(width):
                merged[x] |= change[x]
        for x in range(SIDE):
            if _any_of(merged, columns, x):
                total = np.float32(0)
                for i in range(rows.shape[1]):
                    line = np.float32(0)
                    for j in range(columns.shape[1]):
                        line += np.float32(pooled[rows[y, i], columns[x, j]]) * column_shares[x, j]
                    total += line * row_shares[y, i]
                frame[y, x] = np.rint(total)


@numba.njit(inline="always")
def _any_of(flags: Array, taps: Array, at: int) -> bool:
    found = 0
    for i in range(taps.shape[1]):
        found |= flags[taps[at, i]]
    return found != 0
