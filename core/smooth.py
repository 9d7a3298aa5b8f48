"""The default convolutions for pictures, which are shaped to learn from few samples.

With no biases, the background stays 0 in every layer. The first layer sees what has moved, and the
dense layer after them sees smooth functions of place, so what it learns at one holds at the next.
"""

import math

import torch
from torch import Tensor, nn

from qfleet.core.layers import Convolution

_STILL_GAIN, _MOTION_GAIN = 1.5, 2.0
_WAVES_PER_PLACE = 5 / 9
_WAVE_GAIN = 0.5


class MotionConvolution(Convolution):
    """Its weights are for a stack's mean frame, and for the change from each frame to the next."""

    mixing: Tensor

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int, frames: int) -> None:
        super().__init__(inputs, outputs, kernel, stride, bias=False)
        still = torch.full((1, frames), _STILL_GAIN / frames)
        of_frames = torch.cat([still, _MOTION_GAIN * torch.eye(frames).diff(dim=0)])
        mixing = torch.kron(of_frames, torch.eye(inputs // frames))
        self.register_buffer("mixing", mixing.t().contiguous(), persistent=False)

    def kernels(self) -> Tensor:
        return (self.mixing @ self.weight.flatten(2)).view_as(self.weight)


class Waves(nn.Module):
    """From [n, height, width, channels] to each channel's lowest cosine frequencies, flattened."""

    basis: Tensor

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        basis = _WAVE_GAIN * torch.kron(_cosines(height), _cosines(width))
        self.count = len(basis)
        self.register_buffer("basis", basis, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return (self.basis @ features.flatten(1, 2)).flatten(1)


def _cosines(places: int) -> Tensor:
    frequencies = torch.arange(max(round(places * _WAVES_PER_PLACE), min(places, 3)))
    return torch.outer(frequencies * math.pi / places, torch.arange(places) + 0.5).cos()
