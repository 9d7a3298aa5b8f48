"""The two updates that every method here is made of. Each changes its weights in place.

`x` is one feature vector. Or it is a row for each state, with a target and a step size for each,
which makes an expected update.
"""

import numpy as np
from numpy.typing import ArrayLike

from qfleet.core.spaces import Array

_LARGEST_ERROR = 1e100  # far past any use, and far short of overflow
_GROWTH = 100  # times the largest value that the rewards and the first weights explain


class DivergedError(ArithmeticError):
    """The weights are left as they were before this update."""


class Growth:
    """Tells whether weights have run away. Each is judged by what it adds to a value, wᵢ · xᵢ, so
    the scale of the features does not matter."""

    def __init__(self, w: Array, gamma: float) -> None:
        self._first, self._gamma = w.copy(), gamma
        self._largest_reward = self._all_rewards = 0.0

    def see(self, rewards: ArrayLike) -> None:
        sizes = np.abs(rewards)
        self._largest_reward = max(self._largest_reward, sizes.max())
        self._all_rewards += sizes.sum()

    def has_run_away(self, w: Array, largest_x: Array | float) -> bool:
        for_ever = self._largest_reward / (1 - self._gamma) if self._gamma < 1 else np.inf
        explained = np.abs(self._first * largest_x).max() + min(for_ever, self._all_rewards)
        return bool(np.abs(w * largest_x).max() > _GROWTH * explained)


def gradient_step(w: Array, x: Array, target: Array | float, alpha: Array | float) -> None:
    """w ← w + α · (target − w·x) · x"""
    w += np.dot(_bounded(alpha * (target - x @ w)), x)


def tdc_step(
    w: Array,
    h: Array,
    x: Array,
    reward: Array | float,
    next_x: Array,
    alpha: Array | float,
    beta: Array | float,
) -> None:
    """TD with a correction that makes it a true gradient (Sutton et al. 2009). `next_x` is γ · x'.

    w ← w + α · (δ · x − (h·x) · γx'), while h learns to predict δ at the faster step size β.
    """
    target, predicted = reward + next_x @ w, x @ h
    correction = np.dot(_bounded(alpha * predicted), next_x)
    gradient_step(h, x, target - x @ w, beta)
    gradient_step(w, x, target, alpha)
    w -= correction


def _bounded(error: Array | float) -> Array | float:
    size = abs(error) if isinstance(error, float) else np.abs(error).max()
    if not size < _LARGEST_ERROR:
        raise DivergedError
    return error
