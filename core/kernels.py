"""What Numba's kernels share. Numba has no bf16, so they hold one as its 16 bits."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import overload
from torch import Tensor

from qfleet.core.spaces import Array


def kernel(function: Callable[..., Any]) -> Any:
    """Compiled once for all processes or, where no folder can be written to, once in each."""
    try:
        return numba.njit(function, nogil=True, cache=True)
    except RuntimeError:
        return numba.njit(function, nogil=True)


def as_array(tensor: Tensor) -> Array:
    """The same memory, if it is contiguous."""
    tensor = tensor.detach().contiguous()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def widened(stored: Any) -> Any:
    """An element of such an array, as fp32."""
    return np.uint32(np.uint32(stored) << np.uint32(16)).view(np.float32)


def narrowed(value: Any, like: Array) -> Any:
    """bf16 is the upper half of an fp32, rounded to the nearest and at a tie to even."""
    bits = np.float32(value).view(np.uint32)
    odd = (bits >> np.uint32(16)) & np.uint32(1)
    return np.uint32(bits + np.uint32(0x7FFF) + odd) >> np.uint32(16)


# Inside a kernel, both leave an fp32 as it is.


@overload(widened, strict=False)
def _widened(stored: Any) -> Callable[..., Any]:
    return (lambda stored: stored) if stored == numba.float32 else widened


@overload(narrowed, strict=False)
def _narrowed(value: Any, like: Any) -> Callable[..., Any]:
    return (lambda value, like: value) if like.dtype == numba.float32 else narrowed
