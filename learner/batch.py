"""A minibatch on the learner's device."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """Transitions (s, a, R, discount, s'). Observations keep the environment's own dtype."""

    observation: Tensor
    action: Tensor
    reward: Tensor  # over up to n steps
    discount: Tensor  # γ to the number of those steps, or 0 after termination
    next_observation: Tensor
    weight: Tensor  # for importance sampling
