"""The target network, and how it follows the online one."""

import copy

import torch

from qfleet.core.network import QNetwork
from qfleet.learner.precision import MixedNetwork


class TargetNetwork(MixedNetwork):
    """With τ = 1, a copy every `period` updates. Below 1, Polyak averaging at every update."""

    def __init__(self, online: QNetwork, precision: str, period: int, tau: float) -> None:
        super().__init__(copy.deepcopy(online).requires_grad_(False).with_noise(), precision)
        self._online = online
        self._period = period
        self._tau = tau
        self._weights, self._online_weights = (
            [each.detach() for each in network.parameters()] for network in (self.exact, online)
        )
        self._statistics = list(
            zip(self.exact.torso.buffers(), online.torso.buffers(), strict=True)
        )

    def copy_online(self) -> None:
        self.exact.load_state_dict(self._online.state_dict())
        self.refresh()

    def follow(self, updates: int) -> None:
        """Call after each update."""
        if self._tau < 1:
            torch._foreach_lerp_(self._weights, self._online_weights, self._tau)
            for statistic, latest in self._statistics:
                statistic.copy_(latest)
            self.refresh()
        elif updates % self._period == 0:
            self.copy_online()
