"""A policy's Q-values through a CUDA graph, which leaves Python free for the learner's thread."""

import numpy as np
import torch
from torch import Tensor

from qfleet.core.policy import Policy
from qfleet.core.spaces import Array
from qfleet.learner.graphs import PLAIN_CALLS, Graphed


class RecordedPolicy:
    """It records as it is made, before another thread uses the GPU. A pass is of `rows` rows."""

    def __init__(self, policy: Policy, rows: int) -> None:
        self._network, self._spaces, self._rows = policy.network, policy.spaces, rows
        blank = self._spaces.split(self._spaces.blank(rows))
        self._inputs = {name: torch.tensor(each).to(policy.device) for name, each in blank.items()}
        self._values = Graphed(self._pass, policy.device)
        for _ in range(PLAIN_CALLS + 1):
            self._values().cpu()

    def q_values_packed(self, observations: Array) -> Array:
        starts = range(0, len(observations), self._rows)
        return np.concatenate([self._of_few(observations[at : at + self._rows]) for at in starts])

    def _of_few(self, observations: Array) -> Array:
        for name, part in self._spaces.split(observations).items():
            self._inputs[name][: len(part)].copy_(torch.from_numpy(part), non_blocking=True)
        values: Array = self._values().cpu().numpy()
        return values[: len(observations)]

    def _pass(self) -> Tensor:
        values: Tensor = self._network(self._inputs) * self._network.value_unit
        return values
