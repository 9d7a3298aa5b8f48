"""A torso of one's own: `--set network.torso=examples/own_torso.py:Residual`."""

import math

from torch import Tensor, nn


class Residual(nn.Module):
    """Normalised observations [n, *shape] to features [n, units]. qfleet adds the head."""

    def __init__(self, shape: tuple[int, ...], units: int = 64) -> None:
        super().__init__()
        self.entry = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), units))
        self.block = nn.Sequential(nn.LayerNorm(units), nn.ReLU(), nn.Linear(units, units))
        self.exit = nn.Sequential(nn.LayerNorm(units), nn.ReLU())

    def forward(self, observations: Tensor) -> Tensor:
        features = self.entry(observations)
        return self.exit(features + self.block(features))
