"""A minibatch on the learner's device."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from qfleet.core.network import Observations


@dataclass(frozen=True)
class Batch:
    """Transitions (s, a, R, discount, s'). Observations keep the environment's own dtype."""

    observation: Observations
    action: Tensor
    reward: Tensor  # over up to n steps, in the network's value unit
    discount: Tensor  # γ to the number of those steps, or 0 after termination
    next_observation: Observations
    weight: Tensor  # for importance sampling

    def copied_to(self, other: Batch | None) -> Batch:
        """Into another's memory, or else into new."""
        other = other or self._map(torch.empty_like)
        for own, place in zip(self._tensors(), other._tensors(), strict=True):
            place.copy_(own)
        return other

    def _tensors(self) -> list[Tensor]:
        parts = [*self.observation.values(), *self.next_observation.values()]
        return [*parts, self.action, self.reward, self.discount, self.weight]

    def _map(self, change: Callable[[Tensor], Tensor]) -> Batch:
        return Batch(
            {name: change(part) for name, part in self.observation.items()},
            change(self.action),
            change(self.reward),
            change(self.discount),
            {name: change(part) for name, part in self.next_observation.items()},
            change(self.weight),
        )
