"""A minibatch on the learner's device."""

from collections.abc import Callable
from dataclasses import dataclass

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

    def tensors(self) -> list[Tensor]:
        parts = [*self.observation.values(), *self.next_observation.values()]
        return [*parts, self.action, self.reward, self.discount, self.weight]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        return Batch(
            {name: change(part) for name, part in self.observation.items()},
            change(self.action),
            change(self.reward),
            change(self.discount),
            {name: change(part) for name, part in self.next_observation.items()},
            change(self.weight),
        )
