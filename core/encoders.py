"""Encoders: from observations as the environment gives them to a torso's input.

What they fit is held in buffers, so it travels with the weights.
"""

import itertools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from qfleet.core.products import is_plainly_on_cpu
from qfleet.core.spaces import SMALLEST_IMAGE_SIDE, Part

if TYPE_CHECKING:
    from qfleet.core.foreground import Foreground

_ROOMY_IMAGE_SIDE = 84  # larger pictures are shrunk by a whole factor, to no less than this
_MEDIAN_OF = 255  # pictures


class Encoder(nn.Module):
    """One part's stacks, to floats [n, *shape]."""

    shape: tuple[int, ...]

    def fit(self, observations: Tensor) -> None:
        """Set the normalisation from a sample of the warm-up."""

    def forward(self, observations: Tensor, dtype: torch.dtype) -> Tensor:
        raise NotImplementedError


def build_encoder(part: Part, stack: int) -> Encoder:
    return {
        "categories": OneHotEncoder,
        "vector": VectorEncoder,
        "grid": GridEncoder,
        "image": ImageEncoder,
    }[part.kind](part, stack)


class PartsEncoder(nn.Module):
    """An encoder for each part, by name."""

    def __init__(self, parts: tuple[Part, ...], stack: int) -> None:
        super().__init__()
        self.parts = nn.ModuleList(encoders := [build_encoder(part, stack) for part in parts])
        self._by_name = {part.name: each for part, each in zip(parts, encoders, strict=True)}
        self.shape = {name: encoder.shape for name, encoder in self._by_name.items()}

    def fit(self, observations: Mapping[str, Tensor]) -> None:
        for name, encoder in self._by_name.items():
            encoder.fit(observations[name])

    def forward(self, observations: Mapping[str, Tensor], dtype: torch.dtype) -> dict[str, Tensor]:
        return {name: each(observations[name], dtype) for name, each in self._by_name.items()}


class OneHotEncoder(Encoder):
    offsets: Tensor

    def __init__(self, part: Part, stack: int) -> None:
        super().__init__()
        *firsts, size = itertools.accumulate(part.counts * stack, initial=0)
        self.shape = (size,)
        offsets = torch.tensor(firsts) - torch.tensor(part.starts * stack)
        self.register_buffer("offsets", offsets, persistent=False)

    def forward(self, observations: Tensor, dtype: torch.dtype) -> Tensor:
        index = observations.reshape(-1, len(self.offsets)).long() + self.offsets
        zeros = index.new_zeros((index.shape[0], *self.shape), dtype=dtype)
        return zeros.scatter_(1, index, 1.0)


class VectorEncoder(Encoder):
    """Standardises each element. Wide numbers stay wide until their mean is off."""

    mean: Tensor
    scale: Tensor

    def __init__(self, part: Part, stack: int) -> None:
        super().__init__()
        self.shape = (stack * math.prod(part.shape),)
        exact = torch.float32 if np.can_cast(part.dtype, np.float32) else torch.float64
        self.register_buffer("mean", torch.zeros(self.shape, dtype=exact))
        self.register_buffer("scale", torch.ones(self.shape, dtype=exact))

    def fit(self, observations: Tensor) -> None:
        vectors = observations.reshape(-1, *self.shape).cpu().double()
        span = vectors.amax(dim=0) - vectors.amin(dim=0)
        # An element that is rarely set would otherwise dwarf the rest whenever it is.
        spread = torch.maximum(vectors.std(dim=0), span / 8)
        self.mean.copy_(vectors.mean(dim=0))
        self.scale.copy_(1 / torch.where(span > 1e-30, spread, vectors[0].abs().clamp(min=1)))

    def forward(self, observations: Tensor, dtype: torch.dtype) -> Tensor:
        vectors = observations.reshape(-1, *self.shape).to(self.mean.dtype)
        return ((vectors - self.mean) * self.scale).to(dtype)


class _PictureEncoder(Encoder):
    """Gives [n, height, width, channels]. The frames of a stack become channels too."""

    def __init__(self, part: Part, stack: int) -> None:
        super().__init__()
        height, width = self._sides = part.sides
        self._colours = part.shape[-1] if part.layout == "hwc" else 1
        self._planes = stack * math.prod(part.shape) // (height * width * self._colours)
        self.shape = (height, width, self._planes * self._colours)

    def _channels_last(self, pictures: Tensor) -> Tensor:
        planes = pictures.reshape(-1, self._planes, *self._sides, self._colours)
        if self._planes == 1:
            return planes[:, 0]
        return torch.cat(planes.unbind(1), dim=-1)  # several times faster than a permuted copy


class GridEncoder(_PictureEncoder):
    """Centres each channel and divides it by its range, alike in every cell."""

    mean: Tensor
    scale: Tensor

    def __init__(self, part: Part, stack: int) -> None:
        super().__init__(part, stack)
        self.register_buffer("mean", torch.zeros(self.shape))
        self.register_buffer("scale", torch.ones(self.shape))

    def fit(self, observations: Tensor) -> None:
        cells = self._channels_last(observations).float().flatten(0, 2)
        span = cells.amax(dim=0) - cells.amin(dim=0)
        self.mean.copy_(cells.mean(dim=0))
        self.scale.copy_(1 / torch.where(span > 1e-30, span, cells[0].abs().clamp(min=1)))

    def forward(self, observations: Tensor, dtype: torch.dtype) -> Tensor:
        return ((self._channels_last(observations).float() - self.mean) * self.scale).to(dtype)


def _suits_kernels(observations: Tensor) -> bool:
    """A user's loss may pass pictures that it has made floats of, or a selection of none."""
    is_bytes = observations.dtype == torch.uint8
    return is_bytes and is_plainly_on_cpu(observations) and len(observations) > 0


class ImageEncoder(_PictureEncoder):
    """Subtracts the median image, so that the background is 0 and what moves stands out."""

    shift: Tensor  # of the image's full shape: broadcasting over channels is many times slower
    scale: Tensor

    def __init__(self, part: Part, stack: int) -> None:
        super().__init__(part, stack)
        height, width, channels = self.shape
        shrink = min(
            math.sqrt(height * width) / _ROOMY_IMAGE_SIDE, min(part.sides) / SMALLEST_IMAGE_SIDE
        )
        self._shrink = max(int(shrink), 1)
        self.shape = (height // self._shrink, width // self._shrink, channels)
        self._is_stack = (self._planes, channels, part.dtype, self._shrink) == (4, 4, "uint8", 1)
        self.uses_kernels = self.gives_foreground = False  # see `QNetwork.tuned`
        self._fits_bf16 = np.dtype(part.dtype).itemsize == 1 and self._shrink == 1
        self.register_buffer("shift", torch.zeros(self.shape))
        self.register_buffer("scale", torch.ones(()))

    def fit(self, observations: Tensor) -> None:
        images = torch.cat([self._images(few, torch.float32) for few in observations.split(32)])
        span = float(images.max() - images.min()) or 1.0
        # Bytes times a power of two are exact in bf16, so both precisions see one input.
        self.scale.fill_(2.0 ** -round(math.log2(span / 4)))
        self.shift.copy_(-self.scale * images[:_MEDIAN_OF].median(dim=0).values)

    def forward(self, observations: Tensor, dtype: torch.dtype) -> Tensor | Foreground:  # type: ignore[override]
        if self.uses_kernels and self._is_stack and _suits_kernels(observations):
            return self._by_kernels(observations.reshape(-1, self._planes, *self._sides), dtype)
        exact = dtype if self._fits_bf16 else torch.float32
        images = self._images(observations, exact)
        return images.mul_(self.scale.to(exact)).add_(self.shift.to(exact)).to(dtype)

    def _by_kernels(self, stacks: Tensor, dtype: torch.dtype) -> Tensor | Foreground:
        from qfleet.core.foreground import find_foreground  # Numba takes a moment to load
        from qfleet.core.stack_kernel import normalize_stacks

        given = (stacks, self.shift, self.scale, dtype)
        return (self.gives_foreground and find_foreground(*given)) or normalize_stacks(*given)

    def _images(self, observations: Tensor, dtype: torch.dtype) -> Tensor:
        images = self._channels_last(observations).to(dtype, copy=True)
        if self._shrink == 1:
            return images
        return avg_pool2d(images.permute(0, 3, 1, 2), self._shrink).permute(0, 2, 3, 1)
