"""A sum tree that works on whole arrays of slots at a time."""

import numpy as np

from qfleet.core.spaces import Array


class SumTree:
    """Node i has the children 2i and 2i + 1, and the root is node 1.

    A parent is always added up afresh from its children, so rounding errors never accumulate.
    """

    def __init__(self, slots: int) -> None:
        self._depth = (slots - 1).bit_length()
        self._first_leaf = 2**self._depth
        self._nodes = np.zeros(2 * self._first_leaf)

    def __getitem__(self, slots: Array) -> Array:
        values: Array = self._nodes[slots + self._first_leaf]
        return values

    def __setitem__(self, slots: Array, values: Array | float) -> None:
        nodes = slots + self._first_leaf
        self._nodes[nodes] = values
        for _ in range(self._depth):
            nodes >>= 1
            self._nodes[nodes] = self._nodes[2 * nodes] + self._nodes[2 * nodes + 1]

    @property
    def total(self) -> float:
        return float(self._nodes[1])

    def find(self, fractions: Array) -> Array:
        """The slot at each fraction of the total. Never an empty one, whatever the rounding."""
        remaining = fractions * self.total
        nodes: Array = np.ones(len(fractions), np.int64)
        for _ in range(self._depth):
            nodes *= 2
            left = self._nodes[nodes]
            go_right = (remaining >= left) & (self._nodes[nodes + 1] > 0)
            remaining -= left * go_right
            nodes += go_right
        nodes -= self._first_leaf
        return nodes
