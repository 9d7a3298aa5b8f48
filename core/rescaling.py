"""An invertible squashing of values, so that large ones need no clipping (Pohlen et al. 2018)."""

from torch import Tensor

_EPSILON = 1e-3


def squash(value: Tensor) -> Tensor:
    """h(x) = sign(x) · (√(|x| + 1) − 1) + εx, in a form that is smooth at 0."""
    return value / ((value.abs() + 1).sqrt() + 1) + _EPSILON * value


def unsquash(squashed: Tensor) -> Tensor:
    """h⁻¹, in a form that subtracts nothing and so keeps its digits."""
    shifted = squashed.abs() + 1 + _EPSILON
    root = 2 * shifted / (1 + (1 + 4 * _EPSILON * shifted).sqrt())  # √(|x| + 1)
    return squashed / (1 / (root + 1) + _EPSILON)
