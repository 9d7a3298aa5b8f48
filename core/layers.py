"""Layers that torsos and heads are made of."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from qfleet.core.products import product
from qfleet.core.settings import NetworkSettings


def dense(settings: NetworkSettings, inputs: int, outputs: int) -> nn.Linear:
    if settings.noisy:
        return NoisyLinear(inputs, outputs, settings.noise_scale)
    return Dense(inputs, outputs)


class Dense(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:  # noqa: A002
        return product(input, self.weight, self.bias)


class NoisyLinear(nn.Linear):
    """Weights with factorised Gaussian noise of a learned size (Fortunato et al. 2018).

    In training mode each pass draws new noise. Otherwise there is none.
    """

    def __init__(self, inputs: int, outputs: int, scale: float) -> None:
        super().__init__(inputs, outputs)
        self.weight_spread = nn.Parameter(torch.full_like(self.weight, scale / math.sqrt(inputs)))
        self.bias_spread = nn.Parameter(torch.full_like(self.bias, scale / math.sqrt(inputs)))

    def forward(self, input: Tensor) -> Tensor:  # noqa: A002
        mean = product(input, self.weight, self.bias)
        if not self.training:
            return mean
        normal = torch.randn(self.in_features + self.out_features, device=input.device)
        noise = (normal.sign() * normal.abs().sqrt()).to(input.dtype)
        before, after = noise.split([self.in_features, self.out_features])
        return torch.addcmul(
            mean, after, product(input * before, self.weight_spread, self.bias_spread)
        )


def _convolve(
    images: Tensor, kernels: Tensor, bias: Tensor | None, stride: int, padding: int
) -> Tensor:
    return conv2d(images, kernels, bias, (stride, 1), padding).relu_()


class Convolution(nn.Conv2d):
    """A convolution and a ReLU on [n, height, width, channels]. The stride must divide the kernel,
    and only a stride of 1 may have padding.

    Each run of `stride` columns is read as one column with more channels. That is the same sum,
    it copies nothing, and on a CPU its gradient is about a quarter cheaper.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        stride: int,
        padding: int = 0,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(inputs, outputs, kernel, stride, padding, bias=bias)
        self.convolve: Callable[[Tensor, Tensor, Tensor | None, int, int], Tensor] = _convolve

    def kernels(self) -> Tensor:
        return self.weight

    def forward(self, input: Tensor) -> Tensor:  # noqa: A002
        stride, padding = self.stride[1], int(self.padding[1])
        images = _fold_columns(input, stride)
        kernels = _fold_columns(self.kernels().permute(0, 2, 3, 1), stride)
        return self.convolve(images, kernels, self.bias, stride, padding).permute(0, 2, 3, 1)


def _fold_columns(images: Tensor, columns: int) -> Tensor:
    """[n, h, w, c] as [n, columns · c, h, w / columns], with channels still last in memory."""
    height, width, channels = map(int, images.shape[1:])
    if spare := width % columns:  # no window reaches these
        images = images[:, :, :-spare]
    return images.reshape(-1, height, width // columns, columns * channels).permute(0, 3, 1, 2)
