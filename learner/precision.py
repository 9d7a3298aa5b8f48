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

    def refresh(self) -> None:
        """Call after changing `exact`."""
        if self.working is not self.exact:
            with torch.no_grad():
                for own, exact in zip(
                    self._tensors(self.working), self._tensors(self.exact), strict=True
                ):
                    own.copy_(exact)

    @staticmethod
    def _tensors(network: QNetwork) -> list[torch.Tensor]:
        return [*network.parameters(), *network.buffers()]
