"""Features: x(s), a vector for each state. Any function of a state that gives one will do."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qfleet.core.errors import BadInputError
from qfleet.core.spaces import Array

type Features = Callable[[Any], ArrayLike] | Array  # or a table [states, size]

_MOST_FEATURES = 10_000_000


class Checked:
    """Features that are held to one size: that of the weights, or else of the first vector."""

    def __init__(self, features: Features, size: int | None = None) -> None:
        self._features = features if callable(features) else _rows_of(np.asarray(features, float))
        self._size = size
        self.largest: Array | float = 0.0  # |x| so far, for each feature

    def __call__(self, state: Any) -> Array:
        x = np.asarray(self._features(state), float)
        if x.shape != (self._size,):
            if self._size is not None or x.ndim != 1:
                wanted = "a vector" if self._size is None else f"{self._size} numbers"
                raise BadInputError(
                    f"The features of {state!r:.60} have the shape {x.shape}, and must be {wanted}."
                )
            self._size = len(x)
        if not np.isfinite(x @ x):
            raise BadInputError(f"The features of {state!r:.60} are NaN or infinite.")
        self.largest = np.maximum(self.largest, np.abs(x))
        return x

    def of_all(self, states: Any) -> Array:
        return np.array([self(state) for state in states])


def _rows_of(table: Array) -> Callable[[Any], Array]:
    def row(state: Any) -> Array:
        try:
            return np.asarray(table[state])
        except IndexError:
            raise BadInputError(
                f"The table of features has the shape {table.shape}, and no row for {state!r:.60}."
            ) from None

    return row


def _check_size(size: int) -> None:
    if not 1 <= size <= _MOST_FEATURES:
        raise BadInputError(
            f"That makes {size:,} features, and there may be 1 to {_MOST_FEATURES:,}."
        )


class Aggregation:
    """Neighbouring states, counted from 0, share a group and so a value."""

    def __init__(self, states: int, groups: int) -> None:
        if not 1 <= groups <= states:
            raise BadInputError(f"{states} states cannot make {groups} groups.")
        _check_size(groups)
        self._states, self._groups = states, groups

    def __call__(self, state: int) -> Array:
        if not 0 <= state < self._states:
            raise BadInputError(
                f"These features are for the states 0 to {self._states - 1}, not {state}."
            )
        x = np.zeros(self._groups)
        x[state * self._groups // self._states] = 1
        return x


class OneHot(Aggregation):
    """A weight for each state: a table."""

    def __init__(self, states: int) -> None:
        super().__init__(states, states)


class _InBox:
    """For states that are points between `low` and `high`."""

    def __init__(self, low: ArrayLike, high: ArrayLike, size: Callable[[int], int]) -> None:
        self._low = np.atleast_1d(np.asarray(low, float))
        self._range = np.asarray(high, float) - self._low
        if not ((self._range > 0) & (self._range < 1e30)).all():
            raise BadInputError(
                f"Features need finite bounds, with low below high, not {low!r} and {high!r}."
            )
        self._axes, self._size = len(self._low), size(len(self._low))
        _check_size(self._size)

    def _unit(self, state: ArrayLike) -> Array:
        """From 0 to 1 on each axis."""
        if (point := np.ravel(state)).shape != self._low.shape:
            raise BadInputError(
                f"These features take {self._axes} numbers, and the state has {len(point)}."
            )
        return np.asarray((point - self._low) / self._range)

    def _grid(self, values: Array) -> Array:
        return np.array(list(itertools.product(values, repeat=self._axes)))


class Polynomial(_InBox):
    """Every product of the axes' powers from 0 to `degree`."""

    def __init__(self, low: ArrayLike, high: ArrayLike, degree: int) -> None:
        super().__init__(low, high, lambda axes: (degree + 1) ** axes)
        self._powers = self._grid(np.arange(degree + 1))

    def __call__(self, state: ArrayLike) -> Array:
        return np.asarray((self._unit(state) ** self._powers).prod(axis=1))


class Radial(_InBox):
    """exp(−‖s − c‖² / 2σ²) for a grid of centres c. By default σ is the step between them."""

    def __init__(
        self, low: ArrayLike, high: ArrayLike, centres: int, width: float | None = None
    ) -> None:
        super().__init__(low, high, lambda axes: centres**axes)
        self._centres = self._grid(np.linspace(0, 1, centres))
        self._width = width or 1 / max(centres - 1, 1)

    def __call__(self, state: ArrayLike) -> Array:
        distances = ((self._unit(state) - self._centres) ** 2).sum(axis=1)
        return np.asarray(np.exp(-distances / (2 * self._width**2)))


class TileCoding(_InBox):
    """Several grids, each shifted by a part of a tile. A state lights one tile in each.

    Axis i moves 2i + 1 times as fast as the first, so that the grids do not line up diagonally.
    """

    def __init__(self, low: ArrayLike, high: ArrayLike, tilings: int = 8, tiles: int = 8) -> None:
        super().__init__(low, high, lambda axes: tilings * (tiles + 1) ** axes)
        self._tiles, axes = tiles, np.arange(self._axes)
        self._shifts = np.outer(np.arange(tilings), 2 * axes + 1) % tilings / tilings
        self._strides = (tiles + 1) ** axes
        self._firsts = np.arange(tilings) * (tiles + 1) ** self._axes

    def __call__(self, state: ArrayLike) -> Array:
        cells = (self._unit(state).clip(0, 1) * self._tiles + self._shifts).astype(int)
        x = np.zeros(self._size)
        x[self._firsts + cells @ self._strides] = 1
        return x
