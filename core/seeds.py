"""Independent random streams, all from a run's one seed."""

import zlib

import numpy as np

from qfleet.core.spaces import Array


def stream(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    key = (zlib.crc32(purpose.encode()), index)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def draw_seeds(rng: np.random.Generator, count: int) -> Array:
    """One seed per environment. Consecutive seeds would make neighbouring runs share games."""
    return rng.integers(2**31 - 1, size=count)
