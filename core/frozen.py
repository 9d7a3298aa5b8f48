"""A copy of a network that is made for one observation at a time, as a deployed policy gets them.

At that size the sums are the lesser cost. The rest is Python between the layers, oneDNN laying out
the same kernels at every call, and reading weights that will be multiplied by zero.
"""

import copy

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from qfleet.core.layers import Convolution
from qfleet.core.network import Observations, QNetwork
from qfleet.core.tape import Tape

_SPARSE_WEIGHTS = 2**19  # a layer with more is limited by memory


@torch.inference_mode(False)
def frozen(network: QNetwork, example: Observations) -> Tape:
    """Only for a torso whose layers run the same way for every input."""
    network = copy.deepcopy(network).requires_grad_(False)
    for parent in list(network.torso.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, Convolution) and torch.backends.mkldnn.is_available():
                layer.convolve = _convolve_packed
            elif isinstance(layer, nn.Linear) and layer.weight.numel() > _SPARSE_WEIGHTS:
                parent.register_module(name, _SkippingZeros(layer))
    inputs = {name: each.clone() for name, each in example.items()}
    return Tape(lambda observations: network(observations) * network.value_unit, inputs)


def _convolve_packed(
    images: Tensor, kernels: Tensor, bias: Tensor | None, stride: int, padding: int
) -> Tensor:
    """By the operators that PyTorch's compiler uses for frozen weights. A tape packs only once."""
    shape, onednn = ([padding] * 2, [stride, 1], [1, 1], 1), torch.ops.mkldnn
    packed = onednn._reorder_convolution_weight(kernels, *shape, list(images.shape))
    features: Tensor = onednn._convolution_pointwise.default(
        images, packed, bias, *shape, "relu", [], ""
    )
    return features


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
