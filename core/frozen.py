"""A copy of a network that is made for one observation at a time, as a deployed policy gets them.

At that size the sums are the lesser cost. The rest is Python between the layers, oneDNN laying out
the same kernels at every call, and reading weights that will be multiplied by zero.
"""

import copy
import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from qfleet.core.layers import Convolution
from qfleet.core.network import Observations, QNetwork

_SPARSE_WEIGHTS = 2**19  # a layer with more is limited by memory


def frozen(network: QNetwork, example: Observations) -> Callable[[Observations], Tensor]:
    """Only for a torso whose layers run the same way for every input."""
    network = copy.deepcopy(network)
    for parent in list(network.torso.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, Convolution) and torch.backends.mkldnn.is_available():
                layer.convolve = _PackedKernels()
            elif isinstance(layer, nn.Linear) and layer.weight.numel() > _SPARSE_WEIGHTS:
                parent.register_module(name, _SkippingZeros(layer))
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        network(example)  # which packs the kernels
        traced = torch.jit.trace(network, (example,), check_trace=False)
        fast: Callable[[Observations], Tensor] = torch.jit.freeze(traced)
    return fast


class _PackedKernels(nn.Module):
    """`Convolution.convolve`, by the operators that PyTorch's compiler uses for frozen weights."""

    packed: Tensor | None

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("packed", None)

    def forward(
        self, images: Tensor, kernels: Tensor, bias: Tensor | None, stride: int, padding: int
    ) -> Tensor:
        if self.packed is None:
            pack = torch.ops.mkldnn._reorder_convolution_weight
            self.packed = pack(kernels, [padding] * 2, [stride, 1], [1, 1], 1, list(images.shape))
        convolve = torch.jit.script(_convolve_packed)
        features: Tensor = convolve(images, self.packed, bias, stride, padding)
        return features


def _convolve_packed(
    images: Tensor, packed: Tensor, bias: Tensor | None, stride: int, padding: int
) -> Tensor:
    """Scripted, since a trace cannot record this operator's arguments."""
    return torch.ops.mkldnn._convolution_pointwise(  # type: ignore[no-any-return]
        images, packed, bias, [padding, padding], [stride, 1], [1, 1], 1, "relu", [], ""
    )


class _SkippingZeros(nn.Module):
    """A linear layer for one input, most of which a ReLU has made 0."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.rows, self.bias = nn.Buffer(layer.weight.t().contiguous()), layer.bias
        self.start = nn.Buffer(torch.zeros(1, dtype=torch.long))

    def forward(self, inputs: Tensor) -> Tensor:
        used = (row := inputs.view(-1)).nonzero().view(-1)
        weights = row.index_select(0, used)
        return (
            embedding_bag(used, self.rows, self.start, mode="sum", per_sample_weights=weights)
            + self.bias
        )
