"""A minibatch on the learner's device."""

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
