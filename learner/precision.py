"""Mixed precision: weights are kept and updated in fp32, and a rounded copy does the sums."""

import copy

import torch

from qfleet.core.network import QNetwork


def trainable(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    """A user's torso may have layers that are frozen."""
    return {name: each for name, each in network.named_parameters() if each.requires_grad}


class MixedNetwork:
    """Unlike autocast, it rounds the weights when they change, not at every pass."""

    def __init__(self, exact: QNetwork, precision: str) -> None:
        self.exact = exact
        self.working = exact if precision == "fp32" else copy.deepcopy(exact).rounded(precision)
        self._copies, self._originals = (
            [*network.parameters(), *network.buffers()] for network in (self.working, exact)
        )

    @torch.no_grad()
    def refresh(self) -> None:
        """Call after changing `exact`."""
        if self.working is not self.exact:
            torch._foreach_copy_(self._copies, self._originals)
