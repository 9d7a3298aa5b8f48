"""Torsos: from a normalised observation to a vector of features."""

import math

from torch import Tensor, nn
from torch.nn.functional import conv2d

from qfleet.core.settings import NetworkSettings
from qfleet.core.spaces import Spaces

# Channels, kernel and stride of each convolution.
_CONVOLUTIONS = {
    "nature": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),  # Mnih et al. 2015
    "small": ((16, 8, 4), (32, 4, 2)),  # Mnih et al. 2013
}


def is_convolutional(settings: NetworkSettings) -> bool:
    return settings.torso in _CONVOLUTIONS


def build_torso(settings: NetworkSettings, spaces: Spaces) -> tuple[nn.Module, int]:
    """The torso, and how many features it gives."""
    if is_convolutional(settings):
        pixels = _Convolutions(spaces, _CONVOLUTIONS[settings.torso])
        if settings.torso == "nature":
            return nn.Sequential(pixels, nn.Linear(pixels.features, 512), nn.ReLU(True)), 512
        return nn.Sequential(pixels, *_normed_layer(pixels.features, 256)), 256
    inputs = spaces.states.count if spaces.states else math.prod(spaces.shape)
    if settings.torso == "linear":
        return nn.Identity(), inputs
    units = settings.mlp_units
    return nn.Sequential(*_normed_layer(inputs, units), *_normed_layer(units, units)), units


def _normed_layer(inputs: int, units: int) -> list[nn.Module]:
    # LayerNorm keeps bootstrapped values from running away at a high learning rate.
    return [nn.Linear(inputs, units), nn.LayerNorm(units), nn.ReLU(True)]


class _Convolutions(nn.Sequential):
    """[n, height, width, channels] to [n, features]."""

    def __init__(self, spaces: Spaces, layers: tuple[tuple[int, int, int], ...]) -> None:
        super().__init__()
        height, width, channels = spaces.image_shape
        for outputs, kernel, stride in layers:
            self.append(Convolution(channels, outputs, kernel, stride))
            height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
            channels = outputs
        self.append(nn.Flatten())
        self.features = height * width * channels


class Convolution(nn.Conv2d):
    """A convolution and a ReLU on [n, height, width, channels]. The stride must divide the kernel.

    Each run of `stride` columns is read as one column with more channels. That is the same sum,
    it copies nothing, and on a CPU its gradient is about a quarter cheaper.
    """

    def forward(self, input: Tensor) -> Tensor:  # noqa: A002
        stride = self.stride[1]
        images = _fold_columns(input, stride)
        kernels = _fold_columns(self.weight.permute(0, 2, 3, 1), stride)
        return conv2d(images, kernels, self.bias, (stride, 1)).relu_().permute(0, 2, 3, 1)


def _fold_columns(images: Tensor, columns: int) -> Tensor:
    """[n, h, w, c] as [n, columns · c, h, w / columns], with channels still last in memory."""
    count, height, width, channels = images.shape
    if spare := width % columns:  # no window reaches these
        images = images[:, :, :-spare]
    return images.reshape(count, height, -1, columns * channels).permute(0, 3, 1, 2)
