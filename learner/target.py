"""The target network, and how it follows the online one."""

import copy

import torch

from qfleet.core.network import QNetwork


class TargetNetwork:
    """With τ = 1, a copy every `period` updates. Below 1, Polyak averaging at every update."""

    def __init__(self, online: QNetwork, period: int, tau: float) -> None:
        self.network = copy.deepcopy(online).requires_grad_(False)
        self._online = online
        self._period = period
        self._tau = tau

    def copy_online(self) -> None:
        self.network.load_state_dict(self._online.state_dict())

    def follow(self, updates: int) -> bool:
        """Call after each update. True when there is a new version to publish."""
        due = updates % self._period == 0
        if self._tau < 1:
            with torch.no_grad():
                pairs = zip(self.network.parameters(), self._online.parameters(), strict=True)
                for own, online in pairs:
                    own.lerp_(online, self._tau)
        elif due:
            self.copy_online()
        return due
