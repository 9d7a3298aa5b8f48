"""Users' own torsos."""

import torch
from torch import nn


def awkward(shape, units=16):
    """With statistics, dropout, a lazy layer, a frozen one and one that is never used."""
    layers = nn.Sequential(
        nn.Conv2d(shape[0], 4, 3),
        nn.Flatten(),
        nn.LazyLinear(units),
        nn.BatchNorm1d(units),
        nn.Dropout(0.1),
        nn.ReLU(),
    )
    layers[0].requires_grad_(False)
    layers.spare = nn.Identity()
    layers.spare.weight = nn.Parameter(torch.zeros(1))
    return layers


class ByName(nn.Module):
    def __init__(self, shapes):
        super().__init__()
        assert shapes == {"clock": (1,), "grid": (2, 6, 6)}
        self.layer = nn.Linear(72, 8)

    def forward(self, parts):
        return self.layer(parts["grid"].view(-1, 72))


def unflattened(shape):
    return nn.Identity()
