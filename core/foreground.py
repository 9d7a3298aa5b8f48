"""The first two convolutions, on a CPU, with nothing spent on the background.

The encoder makes a picture 0 wherever it shows its usual value, which in most games is nine tenths
of it. A window that is twice its stride covers four cells, each a stride wide, and a cell of zeros
adds nothing to it. So one matrix product over the other cells gives the whole convolution's sums.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qfleet.core import foreground_kernels as kernels
from qfleet.core.foreground_kernels import CELL
from qfleet.core.kernels import as_array
from qfleet.core.layers import Convolution
from qfleet.core.products import product
from qfleet.core.spaces import Array

_MOST_SHARE = 0.5  # of the cells; with more, the whole convolution is quicker


@dataclass(frozen=True)
class Foreground:
    """The cells of some pictures that are not all 0."""

    cells: Tensor  # [rows, values]; the rows after the last place are spare
    shown: Array  # [n, cells down, cells across]
    places: Array  # where that is true, flattened

    def through(self, first: Convolution, second: Convolution) -> Tensor:
        """They are 8×8 with stride 4, and 4×4 with stride 2. Both have biases, or neither."""
        features = self._convolved(_quarters(first).permute(2, 4, 0, 1, 3, 5), first.bias)
        if (changes := self._of_features(features)) is None:
            return second.forward(features)
        bias = second.bias
        if first.bias is not None and bias is not None:
            background = first.bias.relu()  # what the first gives where it sees only zeros
            changes = replace(changes, cells=changes.cells - background.repeat(4))
            bias = bias + second.kernels().float().sum(dim=(2, 3)) @ background.float()
        return changes._convolved(_quarters(second).permute(2, 4, 0, 3, 5, 1), bias)

    def _convolved(self, quarters: Tensor, bias: Tensor | None) -> Tensor:
        """`quarters` is [2, 2, channels, ...a cell's values]."""
        shares = product(self.cells, quarters.flatten(3).flatten(0, 2))
        bias = torch.zeros(quarters.shape[2]) if bias is None else bias.float()
        features: Tensor = _Windows.apply(shares, bias, self)
        return features

    def _of_features(self, features: Tensor) -> Foreground | None:
        """The cells of 2×2 windows that saw any of this."""
        count, height, width, channels = features.shape
        if height % 2 or width % 2:
            return None
        shown = np.zeros((count, height // 2, width // 2), bool)
        kernels.mark_neighbours(self.places, shown)
        if (places := _few_places(shown)) is None:
            return None
        upper = np.resize(places + places // (width // 2) * (width // 2), _rounded_up(len(places)))
        lines = torch.from_numpy(np.stack([upper, upper + width // 2], axis=1).ravel())
        pairs = features.view(-1, 2 * channels).index_select(0, lines)
        return Foreground(pairs.view(-1, 4 * channels), shown, places)


def find_foreground(
    pictures: Tensor, shift: Tensor, scale: Tensor, dtype: torch.dtype
) -> Foreground | None:
    """Of `shift + pictures · scale`, for `uint8` [n, planes, h, w]. None if it would not pay."""
    count, planes, height, width = pictures.shape
    background = np.empty((planes, height * width), np.uint8)
    is_exact = kernels.find_background(as_array(shift.flatten(0, 1)), float(scale), background)
    if height % CELL or width % CELL or not is_exact:
        return None
    words, usual = as_array(pictures.flatten(2)).view(np.uint32), background.view(np.uint32)
    shown = np.empty((count, height // CELL, width // CELL), bool)
    kernels.compare_cells(words, usual, shown)
    if (places := _few_places(shown)) is None:
        return None
    cells = torch.empty((_rounded_up(len(places)), planes * CELL * CELL), dtype=dtype)
    kernels.copy_cells(words, usual, places, width // CELL, np.float32(scale), as_array(cells))
    return Foreground(cells, shown, places)


def _few_places(shown: Array) -> Array | None:
    places = np.flatnonzero(shown)
    return places if len(places) <= _MOST_SHARE * shown.size else None


def _quarters(layer: Convolution) -> Tensor:
    """[out, in, 2, stride, 2, stride]. A cell is the last quarter of its first window."""
    weight, stride = layer.kernels(), layer.stride[0]
    return weight.reshape(*weight.shape[:2], 2, stride, 2, stride).flip(2, 4)


def _rounded_up(rows: int) -> int:
    """To one of a few sizes, since oneDNN makes and keeps a program for each."""
    step = 1 << max(rows.bit_length() - 4, 4)
    return (rows // step + 1) * step


class _Windows(torch.autograd.Function):
    """Adds each cell's four shares to its windows, with the bias and the ReLU."""

    @staticmethod
    def forward(ctx: Any, shares: Tensor, bias: Tensor, foreground: Foreground) -> Tensor:
        count, height, width = foreground.shown.shape
        features = shares.new_empty((count, height - 1, width - 1, len(bias)))
        biases = as_array(bias.expand(width - 1, -1).flatten())
        kernels.add_shares(as_array(shares), foreground.places, biases, as_array(features))
        ctx.save_for_backward(features)
        ctx.foreground = foreground
        return features

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        take = _take_differentiably if torch.is_grad_enabled() else _take
        return *take(gradient, ctx.saved_tensors[0], ctx.foreground), None


def _take(gradient: Tensor, features: Tensor, foreground: Foreground) -> tuple[Tensor, Tensor]:
    """The gradients of the shares and of the bias."""
    shares = features.new_empty((len(foreground.cells), 4 * features.shape[3]))
    biases = torch.zeros(features.shape[2:])
    kernels.take_shares(
        as_array(gradient),
        as_array(features),
        foreground.places,
        as_array(shares),
        as_array(biases.flatten()),
    )
    return shares, biases.sum(dim=0)


def _take_differentiably(
    gradient: Tensor, features: Tensor, foreground: Foreground
) -> tuple[Tensor, Tensor]:
    """The same by PyTorch alone, for a loss that differentiates a gradient."""
    passed = gradient * (features > 0)
    around = torch.nn.functional.pad(passed, (0, 0, 1, 1, 1, 1)).unfold(1, 2, 1).unfold(2, 2, 1)
    shares = around.permute(0, 1, 2, 4, 5, 3).flatten(3).flatten(0, 2)[foreground.places]
    spare = len(foreground.cells) - len(shares)
    return torch.nn.functional.pad(shares, (0, 0, 0, spare)), passed.float().sum(dim=(0, 1, 2))
