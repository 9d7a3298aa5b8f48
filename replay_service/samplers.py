"""Which of a shard's transitions to draw. A transition's mass is its priority to the power α."""

from typing import Protocol

import numpy as np

from qfleet.core.spaces import Array
from qfleet.replay_service.sum_tree import SumTree


class Sampler(Protocol):
    """`held` is the range of keys that the shard holds."""

    bytes_per_transition: int

    def set_mass(self, keys: Array, mass: Array | float) -> None: ...

    def mass(self, keys: Array) -> Array: ...

    def total_mass(self, held: range) -> float: ...

    def draw(self, held: range, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Independent draws, in any order: their keys, and the probability of each."""


class UniformSampler:
    bytes_per_transition = 0

    def set_mass(self, keys: Array, mass: Array | float) -> None:
        """With α = 0 every mass is 1."""

    def mass(self, keys: Array) -> Array:
        return np.ones(len(keys))

    def total_mass(self, held: range) -> float:
        return len(held)

    def draw(self, held: range, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return rng.integers(held.start, held.stop, count), np.full(count, 1 / len(held))


class PrioritizedSampler:
    """A key's slot is the key modulo the capacity: a new key takes over from the one it evicts."""

    bytes_per_transition = 16  # a leaf and a parent; pages that are never written cost nothing

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._tree = SumTree(capacity)

    def set_mass(self, keys: Array, mass: Array | float) -> None:
        self._tree[keys % self._capacity] = mass

    def mass(self, keys: Array) -> Array:
        return self._tree[keys % self._capacity]

    def total_mass(self, held: range) -> float:
        return self._tree.total

    def draw(self, held: range, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        slots = self._tree.find(np.sort(rng.random(count)))  # neighbours share their way down
        keys = held.start + (slots - held.start) % self._capacity
        return keys, self._tree[slots] / self._tree.total
