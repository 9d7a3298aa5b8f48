"""Torsos: from normalised observations to a vector of features."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from qfleet.core.layers import Convolution, dense
from qfleet.core.settings import NetworkSettings
from qfleet.core.smooth import MotionConvolution, Waves
from qfleet.core.spaces import Part

if TYPE_CHECKING:
    from qfleet.core.foreground import Foreground

type Shape = tuple[int, ...]

# Channels, kernel and stride of each convolution.
_CONVOLUTIONS = {
    "nature": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),  # Mnih et al. 2015
    "small": ((16, 8, 4), (32, 4, 2)),  # Mnih et al. 2013
    "grid": ((16, 3, 1),),  # Young and Tian 2019
}
TAKE_FOREGROUND = ("nature", "small", "smooth")
_IMPALA_CHANNELS = (16, 32, 32)


def picture_kind(settings: NetworkSettings) -> str | None:
    """What the torso's convolutions are for, if it has any."""
    if settings.torso not in (*_CONVOLUTIONS, "impala", "smooth"):
        return None
    return "grid" if settings.torso == "grid" else "image"


def build_torso(
    settings: NetworkSettings, part: Part, shape: Shape, stack: int
) -> tuple[nn.Module, int]:
    """The torso for one encoded part of this shape, and how many features it gives."""
    if not _is_convolved(settings, part):
        return _dense(settings, math.prod(shape))
    if part.kind == "grid" or settings.torso == "grid":
        cells, units = _plain(shape, "grid"), settings.mlp_units
        return nn.Sequential(cells, *_normed_layer(settings, cells.features, units)), units
    pixels: _Impala | _Convolutions
    if settings.torso == "impala":
        pixels = _Impala(shape, settings)
    else:
        pixels = (
            _smooth(shape, stack) if settings.torso == "smooth" else _plain(shape, settings.torso)
        )
    if settings.torso in ("nature", "impala"):
        return nn.Sequential(pixels, dense(settings, pixels.features, 512), nn.ReLU(True)), 512
    return nn.Sequential(pixels, *_normed_layer(settings, pixels.features, 256)), 256


def _is_convolved(settings: NetworkSettings, part: Part) -> bool:
    return bool(part.layout and picture_kind(settings))


def _dense(settings: NetworkSettings, inputs: int) -> tuple[nn.Module, int]:
    if settings.torso == "linear":
        return _Flat(), inputs
    units = settings.mlp_units
    return _Flat(
        *_normed_layer(settings, inputs, units), *_normed_layer(settings, units, units)
    ), units


def _normed_layer(settings: NetworkSettings, inputs: int, units: int) -> list[nn.Module]:
    # LayerNorm keeps bootstrapped values from running away at a high learning rate.
    return [dense(settings, inputs, units), nn.LayerNorm(units), nn.ReLU(True)]


class _Flat(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:  # noqa: A002
        features: Tensor = super().forward(input.flatten(1))  # type: ignore[no-untyped-call]
        return features


class PartsTorso(nn.Module):
    """The parts that are not pictures share a torso. Each picture has its own, and then one more
    layer joins them, so that a few numbers are not lost among many pixels."""

    def __init__(
        self,
        settings: NetworkSettings,
        parts: tuple[Part, ...],
        shapes: Mapping[str, Shape],
        stack: int,
    ) -> None:
        super().__init__()
        pictures = [part for part in parts if _is_convolved(settings, part)]
        self._pictures = [part.name for part in pictures]
        self._others = [part.name for part in parts if part not in pictures]
        built = [build_torso(settings, part, shapes[part.name], stack) for part in pictures]
        if self._others:
            built.append(_dense(settings, sum(math.prod(shapes[name]) for name in self._others)))
        self.branches = nn.ModuleList(branch for branch, _ in built)
        inputs = sum(features for _, features in built)
        self.features = max(features for _, features in built)
        self.joint = nn.Sequential(
            *(_normed_layer(settings, inputs, self.features) if pictures else [])
        )

    def forward(self, parts: Mapping[str, Tensor]) -> Tensor:
        inputs = [parts[name] for name in self._pictures]
        if self._others:
            inputs.append(torch.cat([parts[name].flatten(1) for name in self._others], dim=1))
        outputs = [branch(each) for branch, each in zip(self.branches, inputs, strict=True)]
        features: Tensor = self.joint(torch.cat(outputs, dim=1))
        return features


def _plain(shape: Shape, name: str) -> _Convolutions:
    layers, (height, width, channels) = [], shape
    for outputs, kernel, stride in _CONVOLUTIONS[name]:
        layers.append(Convolution(channels, outputs, kernel, stride))
        height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
        channels = outputs
    return _Convolutions([*layers, nn.Flatten()], height * width * channels)


def _smooth(shape: Shape, stack: int) -> _Convolutions:
    waves = Waves(*((side // 4 - 1) // 2 - 1 for side in shape[:2]))
    layers = [
        MotionConvolution(shape[2], 16, 8, 4, frames=stack),
        Convolution(16, 32, 4, 2, bias=False),
        Convolution(32, 32, 3, 1, padding=1, bias=False),
    ]
    return _Convolutions([*layers, waves], waves.count * 32)


class _Convolutions(nn.Sequential):
    """[n, height, width, channels] to [n, features]."""

    def __init__(self, layers: Sequence[nn.Module], features: int) -> None:
        super().__init__(*layers)
        self.features = features

    def forward(self, input: Tensor | Foreground) -> Tensor:  # noqa: A002
        layers: Iterator[Any] = iter(self)
        features = input if isinstance(input, Tensor) else input.through(next(layers), next(layers))
        for layer in layers:
            features = layer(features)
        return features


class _Impala(nn.Module):
    """Three stages of a convolution, a pooling and two residual blocks (Espeholt et al. 2018)."""

    def __init__(self, shape: Shape, settings: NetworkSettings) -> None:
        super().__init__()
        (height, width, inputs), self.layers = shape, nn.Sequential()
        for channels in (settings.impala_width * each for each in _IMPALA_CHANNELS):
            self.layers.append(nn.Conv2d(inputs, channels, 3, padding=1))
            self.layers.extend([nn.MaxPool2d(3, 2, 1), _Residual(channels), _Residual(channels)])
            inputs = channels
        self.layers.extend([nn.ReLU(), *[nn.MaxPool2d(3, 2, 1)] * settings.impala_pool])
        shrink = 2 ** (len(_IMPALA_CHANNELS) + settings.impala_pool)
        self.features = math.ceil(height / shrink) * math.ceil(width / shrink) * inputs

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.layers(images.permute(0, 3, 1, 2))
        return features.permute(0, 2, 3, 1).flatten(1)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, images: Tensor) -> Tensor:
        change: Tensor = self.second(self.first(images.relu()).relu_())
        return images + change
