"""The loops of `foreground.py`. An index is unsigned where that lets a loop use vectors."""

import numpy as np

from qfleet.core.kernels import kernel, narrowed, widened
from qfleet.core.spaces import Array

CELL = 4  # pixels a side, so that a cell's line is one 32-bit word


@kernel
def find_background(shift: Array, scale: float, background: Array) -> bool:
    """The pixels [planes, size] that a shift [size, planes] makes 0, if there are such."""
    is_exact, inverse = True, np.float32(-1 / scale)
    for plane in range(len(background)):
        for i in range(len(shift)):
            pixel = shift[i, plane] * inverse
            background[plane, i] = np.int32(pixel)
            is_exact &= background[plane, i] == pixel
    return is_exact


@kernel
def compare_cells(words: Array, background: Array, differs: Array) -> None:
    """From the lines of cells [n, planes, size] to the cells [n, height, width] that differ."""
    count, height, width = differs.shape
    changes = np.empty(words.shape[2], np.uint32)
    merged = np.empty(len(changes) - 3 * width, np.uint32)
    second, third, fourth = changes[width:], changes[2 * width :], changes[3 * width :]
    for n in range(count):
        changes[:] = 0
        for plane in range(len(background)):
            own, usual = words[n, plane], background[plane]
            for i in range(len(changes)):
                changes[i] |= own[i] ^ usual[i]
        for i in range(len(merged)):
            merged[i] = changes[i] | second[i] | third[i] | fourth[i]
        for y in range(height):
            for x in range(width):
                differs[n, y, x] = merged[np.uintp(y * CELL * width + x)] != 0


@kernel
def copy_cells(
    words: Array, background: Array, places: Array, width: int, scale: np.float32, cells: Array
) -> None:
    """Each cell at these places, less the background and times the scale."""
    planes, size = background.shape
    lines = np.empty((2, planes * CELL), np.uint32)
    pixels = lines.view(np.uint8)
    for row in range(len(places)):
        n, place = divmod(np.uint32(places[row]), np.uint32(size // CELL))
        top = place + place // width * width * (CELL - 1)
        for plane in range(planes):
            for line in range(CELL):
                at = np.uintp(top + line * width)
                lines[0, plane * CELL + line] = words[n, plane, at]
                lines[1, plane * CELL + line] = background[plane, at]
        for i in range(cells.shape[1]):
            change = np.float32(pixels[0, i]) - np.float32(pixels[1, i])
            cells[row, i] = narrowed(change * scale, cells)
    cells[len(places) :] = 0


@kernel
def mark_neighbours(places: Array, shown: Array) -> None:
    """The cells [n, height, width] of 2×2 windows that have one of the cells at these places."""
    _, height, width = shown.shape
    for place in places:
        rest, x = divmod(place, 2 * width + 1)
        n, y = divmod(rest, 2 * height + 1)
        for row in (max(y - 1, 0) // 2, min(y // 2, height - 1)):
            for column in (max(x - 1, 0) // 2, min(x // 2, width - 1)):
                shown[n, row, column] = True


# The two below lay a picture's windows out with a border of one, so that every cell has four. A
# cell's shares are two halves: for the two windows above it, and for the two below.


@kernel
def add_shares(shares: Array, places: Array, biases: Array, features: Array) -> None:
    """`biases` are those of one line of features."""
    count, height, width, channels = features.shape
    line, cells, half = (width + 2) * channels, (height + 1) * (width + 1), 2 * channels
    sums, lines, row = (
        np.empty((height + 2) * line, np.float32),
        features.reshape(count, height, -1),
        0,
    )
    for n in range(count):
        sums[:] = 0
        while row < len(places) and places[row] < (n + 1) * cells:
            y, x = divmod(places[row] - n * cells, width + 1)
            for side in range(2):
                to, start = np.uintp((y + side) * line + x * channels), np.uintp(side * half)
                for i in range(np.uintp(half)):
                    sums[to + i] += widened(shares[row, start + i])
            row += 1
        for y in range(height):
            own, out = sums[(y + 1) * line + channels :], lines[n, y]
            for i in range(len(out)):
                total = own[i] + biases[i]
                out[i] = narrowed(np.float32(0) if total < 0 else total, out)


@kernel
def take_shares(
    gradient: Array, features: Array, places: Array, shares: Array, biases: Array
) -> None:
    """From the gradient of `add_shares`' features to those of its shares and biases."""
    count, height, width, channels = features.shape
    line, cells, half = (width + 2) * channels, (height + 1) * (width + 1), 2 * channels
    lines, arriving = features.reshape(count, height, -1), gradient.reshape(count, height, -1)
    passed, row = np.zeros((height + 2) * line, gradient.dtype), 0
    for n in range(count):
        for y in range(height):
            own, out, given = passed[(y + 1) * line + channels :], lines[n, y], arriving[n, y]
            for i in range(len(out)):
                own[i] = given[i] * (out[i] != 0)
            for i in range(len(out)):
                biases[i] += widened(own[i])
        while row < len(places) and places[row] < (n + 1) * cells:
            y, x = divmod(places[row] - n * cells, width + 1)
            for side in range(2):
                start, to = np.uintp((y + side) * line + x * channels), np.uintp(side * half)
                for i in range(np.uintp(half)):
                    shares[row, to + i] = passed[start + i]
            row += 1
    shares[len(places) :] = 0
