"""The learner's networks, optimiser and loss as safetensors, which open on any device."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.torch
import torch

from qfleet.core.network import QNetwork, dump_tensors
from qfleet.core.plugins import has_state
from qfleet.learner.optimizers import Optimizer


def restore(part: Any, tensors: Mapping[str, torch.Tensor]) -> None:
    """What it keeps as an array or a number, it gets back as one."""

    def like(own: Any, value: torch.Tensor) -> Any:
        if isinstance(own, np.ndarray):
            return value.numpy().copy()
        return value if own is None or isinstance(own, torch.Tensor) else value.tolist()

    now = part.state_dict()
    part.load_state_dict({name: like(now.get(name), value) for name, value in tensors.items()})


@dataclass(frozen=True)
class State:
    online: QNetwork
    target: QNetwork
    loss: Any
    optimizer: Optimizer
    parameters: Mapping[str, torch.Tensor]  # that the optimiser trains, by name

    def dump(self) -> bytes:
        tensors = {
            f"{prefix}/{name}": torch.as_tensor(value)
            for prefix, part in self._parts().items()
            for name, value in part.state_dict().items()
        }
        for name, parameter in self.parameters.items():
            own = self.optimizer.state.get(parameter, {})
            tensors |= {f"optimizer/{name}/{part}": value for part, value in own.items()}
        return dump_tensors(tensors)

    def load(self, data: bytes) -> None:
        of_format_1 = {f"{name}/value_unit": torch.ones(()) for name in ("online", "target")}
        tensors = of_format_1 | safetensors.torch.load(data)

        def under(prefix: str) -> dict[str, torch.Tensor]:
            return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

        for prefix, part in self._parts().items():
            restore(part, under(f"{prefix}/"))
        for name, parameter in self.parameters.items():
            for part, value in under(f"optimizer/{name}/").items():
                # A fused optimiser counts on moments that have their parameter's memory order.
                like = parameter if value.ndim else value
                own = torch.empty_like(like, device=parameter.device, requires_grad=False)
                self.optimizer.state[parameter][part] = own.copy_(value)

    def _parts(self) -> dict[str, Any]:
        networks = {"online": self.online, "target": self.target}
        return networks | ({"loss": self.loss} if has_state(self.loss) else {})
