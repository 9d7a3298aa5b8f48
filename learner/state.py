"""The learner's networks and optimiser as safetensors, which open on any device."""

import safetensors.torch
import torch

from qfleet.core.network import QNetwork, dump_tensors


def dump_state(online: QNetwork, target: QNetwork, optimizer: torch.optim.Optimizer) -> bytes:
    tensors = {f"online/{name}": value for name, value in online.state_dict().items()}
    tensors |= {f"target/{name}": value for name, value in target.state_dict().items()}
    for name, parameter in online.named_parameters():
        own = optimizer.state.get(parameter, {})
        tensors |= {f"optimizer/{name}/{part}": value for part, value in own.items()}
    return dump_tensors(tensors)


def load_state(
    data: bytes, online: QNetwork, target: QNetwork, optimizer: torch.optim.Optimizer
) -> None:
    tensors = safetensors.torch.load(data)

    def under(prefix: str) -> dict[str, torch.Tensor]:
        return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

    of_format_1 = {"value_unit": torch.ones(())}
    online.load_state_dict(of_format_1 | under("online/"))
    target.load_state_dict(of_format_1 | under("target/"))
    for name, parameter in online.named_parameters():
        for part, value in under(f"optimizer/{name}/").items():
            # A fused optimiser counts on moments that have their parameter's memory order.
            like = parameter if value.ndim else value
            own = torch.empty_like(like, device=parameter.device, requires_grad=False)
            optimizer.state[parameter][part] = own.copy_(value)
