"""The two updates that every method here is made of. Each changes its weights in place.

`x` is one feature vector. Or it is a row for each state, with a target and a step size for each,
which makes an expected update.
"""

import numpy as np

from qfleet.core.spaces import Array

_LARGEST_ERROR = 1e100  # far past any use, and far short of overflow


class DivergedError(ArithmeticError):
    """The weights are left as they were before this update."""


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
