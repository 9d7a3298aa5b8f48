"""The optimiser, and its learning rate over time."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from qfleet.core.settings import LearnerSettings

# From the share of the decay that is done, and the last rate's share of the first, to this one's.
_SCHEDULES: dict[str, Callable[[float, float], float]] = {
    "constant": lambda done, end: 1.0,
    "linear": lambda done, end: 1 - done + done * end,
    "cosine": lambda done, end: end + (1 - end) * (1 + math.cos(math.pi * done)) / 2,
    "exponential": lambda done, end: math.pow(end, done),
}


def learning_rate(settings: LearnerSettings, updates: int) -> float:
    done = min(updates / settings.learning_rate_decay_updates, 1.0)
    share = _SCHEDULES[settings.schedule](done, settings.learning_rate_end_share)
    rising = min((updates + 1) / (settings.learning_rate_warmup_updates + 1), 1.0)
    return settings.learning_rate * share * rising


class PlainAdam:
    """PyTorch's Adam by its function. Its classes load the compiler, which takes a second."""

    def __init__(self, parameters: list[Tensor], **options: Any) -> None:
        usual: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "weight_decay": 0}
        usual |= {"amsgrad": False, "maximize": False}
        self.param_groups = [usual | options]
        self.state = {
            each: {
                "exp_avg": torch.zeros_like(each),
                "exp_avg_sq": torch.zeros_like(each),
                "step": torch.zeros((), device=each.device),
            }
            for each in parameters
        }

    @torch.no_grad()
    def step(self) -> None:
        means, squares, steps = map(list, zip(*map(dict.values, self.state.values()), strict=True))
        gradients: Any = [each.grad for each in self.state]
        adam(list(self.state), gradients, means, squares, [], steps, **self.param_groups[0])


type Optimizer = PlainAdam | torch.optim.Optimizer


def build_optimizer(settings: LearnerSettings, parameters: list[Tensor]) -> Optimizer:
    of_adam = {"eps": settings.adam_epsilon, "fused": True}
    kinds: dict[str, tuple[Callable[..., Optimizer], dict[str, Any]]] = {
        "adam": (torch.optim.Adam if settings.kwargs else PlainAdam, of_adam),
        "adamw": (torch.optim.AdamW, of_adam),
        "rmsprop": (torch.optim.RMSprop, {}),
        "sgd": (torch.optim.SGD, {}),
    }
    kind, usual = kinds[settings.optimizer]
    rate: float | Tensor = settings.learning_rate
    if settings.cuda_graph:  # which would keep a number as it was when it was recorded
        rate = torch.tensor(rate, device=parameters[0].device)
        usual["capturable"] = rate.is_cuda
    return kind(parameters, lr=rate, **usual | settings.kwargs)


def set_learning_rate(optimizer: Optimizer, rate: float) -> None:
    [group] = optimizer.param_groups
    if isinstance(group["lr"], Tensor):
        group["lr"].fill_(rate)
    else:
        group["lr"] = rate
