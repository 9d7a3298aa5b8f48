"""Encoders: from observations as the environment gives them to a torso's input.

What they fit is held in buffers, so it travels with the weights.
"""

import math

import torch
from torch import Tensor, nn

from qfleet.core.spaces import Discrete, Spaces


class Encoder(nn.Module):
    def fit(self, observations: Tensor) -> None:
        """Set the normalisation from a sample of the warm-up."""

    def forward(self, observations: Tensor, dtype: torch.dtype) -> Tensor:
        raise NotImplementedError


def build_encoder(spaces: Spaces, *, flat: bool) -> Encoder:
    if spaces.states:
        return OneHotEncoder(spaces.states)
    return ImageEncoder(spaces, flat=flat) if spaces.image else VectorEncoder(spaces)


class OneHotEncoder(Encoder):
    def __init__(self, states: Discrete) -> None:
        super().__init__()
        self._states = states

    def forward(self, observations: Tensor, dtype: torch.dtype) -> Tensor:
        index = observations.long().unsqueeze(1) - self._states.start
        zeros = index.new_zeros((len(index), self._states.count), dtype=dtype)
        return zeros.scatter_(1, index, 1.0)


class VectorEncoder(Encoder):
    """Standardises each element."""

    mean: Tensor
    scale: Tensor

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(math.prod(spaces.shape)))
        self.register_buffer("scale", torch.ones(math.prod(spaces.shape)))

    def fit(self, observations: Tensor) -> None:
        vectors = observations.reshape(len(observations), -1).float()
        varies = vectors.amax(dim=0) > vectors.amin(dim=0)
        self.mean.copy_(vectors.mean(dim=0))
        self.scale.copy_(torch.where(varies, 1 / vectors.std(dim=0).clamp(min=1e-6), 1.0))

    def forward(self, observations: Tensor, dtype: torch.dtype) -> Tensor:
        vectors = observations.reshape(len(observations), -1).float()
        return ((vectors - self.mean) * self.scale).to(dtype)


class ImageEncoder(Encoder):
    """Subtracts the mean image, so that what moves stands out, and puts channels last."""

    shift: Tensor  # of the image's full shape: broadcasting over channels is many times slower
    scale: Tensor

    def __init__(self, spaces: Spaces, *, flat: bool) -> None:
        super().__init__()
        self._layout = spaces.image
        self._flat = flat
        self._is_stack = (spaces.image, spaces.shape[0], spaces.dtype) == ("chw", 4, "uint8")
        self.register_buffer("shift", torch.zeros(spaces.image_shape))
        self.register_buffer("scale", torch.ones(()))

    def fit(self, observations: Tensor) -> None:
        images = self._channels_last(observations).float()
        span = float(images.max() - images.min()) or 1.0
        # A power of two and a rounded mean are exact in bf16, so both precisions see one input.
        scale = 2.0 ** -round(math.log2(span / 4))
        self.scale.fill_(scale)
        self.shift.copy_(-scale * images.mean(dim=0).bfloat16())

    def forward(self, observations: Tensor, dtype: torch.dtype) -> Tensor:
        if self._is_stack and dtype == torch.bfloat16 and observations.is_cpu:
            from qfleet.core.stack_kernel import normalize_stacks  # Numba takes a moment to load

            images = normalize_stacks(observations, self.shift, self.scale)
        else:
            images = self._channels_last(observations).to(dtype, copy=True)
            torch.addcmul(self.shift.to(dtype), images, self.scale.to(dtype), out=images)
        return images.flatten(1) if self._flat else images

    def _channels_last(self, images: Tensor) -> Tensor:
        if self._layout == "chw":  # several times faster than permute and contiguous
            return torch.stack(images.unbind(1), dim=-1)
        return images if self._layout == "hwc" else images.unsqueeze(-1)
