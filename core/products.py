"""A linear layer's matrix product. On a CPU, PyTorch gives fp32 to MKL, which on AMD's processors
leaves AVX-512 unused, and so has half of oneDNN's speed. On Intel's, MKL is the quicker."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

_LEAST_ROWS, _LEAST_PRODUCTS = 8, 2**23  # below these, oneDNN's set-up costs more than it saves
_ONEDNN_PAYS = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and "Intel" not in torch.cpu.get_capabilities().get("cpu_name", "")
)


def is_plainly_on_cpu(tensor: Tensor) -> bool:
    """Whether it has memory that other code can read, which under `torch.func` it has not."""
    return tensor.is_cpu and not (
        torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()
    )


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `torch.nn.functional.linear`."""
    suits = _ONEDNN_PAYS and inputs.dtype == torch.float32 and is_plainly_on_cpu(inputs)
    least_rows = max(_LEAST_ROWS, _LEAST_PRODUCTS // weight.numel())
    if not (suits and inputs.ndim == 2 and len(inputs) >= least_rows):
        return linear(inputs, weight, bias)
    outputs = _by_onednn(inputs, weight)
    return outputs if bias is None else outputs + bias


class _ByOneDnn(torch.autograd.Function):
    """The operator is the one that PyTorch's compiler uses, and has no gradient of its own."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, None, "none", [], "")
        return outputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (inputs, weight), (of_inputs, of_weight) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _by_onednn(gradient, weight.t()) if of_inputs else None,
            _by_onednn(gradient.t(), inputs.t()) if of_weight else None,
        )


_by_onednn: Callable[[Tensor, Tensor], Tensor] = _ByOneDnn.apply
