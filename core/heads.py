"""Heads: from a torso's features to each action's value, or to the distribution of its return."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from qfleet.core.layers import dense
from qfleet.core.rescaling import squash, unsquash
from qfleet.core.settings import NetworkSettings

_COSINES = 64  # that IQN describes a level by
_ACTING_LEVELS = 32  # evenly spaced, so that a policy is not random
_UNLIKELY = 10  # in logits
_OWN_GAIN, _SHARED_GAIN = 0.3, 0.9


class Prediction(NamedTuple):
    """Each action's return takes k values. A scalar head has k = 1."""

    q: Tensor  # [n, actions], the mean: −∞ where masked
    values: Tensor  # [n, actions, k]
    log_probabilities: Tensor | None = None  # [n, actions, k]; None where all are equally likely
    levels: Tensor | None = None  # [n, k]: which quantiles the values are


class Head(nn.Module):
    """Q from features. Dueling: Q = V + A − mean A (Wang et al. 2016)."""

    sharing: Tensor | None  # [actions, actions]

    def __init__(self, features: int, actions: int, settings: NetworkSettings, k: int = 1) -> None:
        super().__init__()
        self._dueling, self._rescales = settings.dueling, settings.value_rescaling
        self._rows = (actions + settings.dueling, k)
        self.linear = dense(settings, features, math.prod(self._rows))
        with torch.no_grad():  # so that the first targets are rewards, not noise
            self.linear.weight.mul_(0.1)
            self.linear.bias.zero_()
        self.register_buffer("sharing", torch.eye(actions) if settings.shared_advantages else None)

    def share(self, controls: Sequence[Sequence[bool]]) -> None:
        """Given which controls each action presses, favour advantages that are a sum over them.

        What is learned of LEFT then goes mostly to LEFTFIRE too. Any values can still be reached.
        """
        if self.sharing is not None and controls:
            pressed = torch.tensor([[True, *row] for row in controls], dtype=torch.float64)
            onto_sums = pressed @ pressed.pinverse()
            self.sharing.copy_(_OWN_GAIN * torch.eye(len(pressed)) + _SHARED_GAIN * onto_sums)

    def forward(self, features: Tensor) -> Tensor:
        return self._unsquashed(self._combined(self.linear(features)))

    def predict(self, features: Tensor) -> Prediction:
        q = self(features)
        return Prediction(q, q.unsqueeze(2))

    def _combined(self, outputs: Tensor) -> Tensor:
        """Along axis 1, from the value and the advantages to the actions."""
        if not self._dueling:
            return self._shared(outputs)
        value, advantage = outputs[:, :1], self._shared(outputs[:, 1:])
        return value + advantage - advantage.mean(dim=1, keepdim=True)

    def _shared(self, by_action: Tensor) -> Tensor:
        if self.sharing is None:
            return by_action
        return (by_action.transpose(1, -1) @ self.sharing).transpose(1, -1)

    def _unsquashed(self, outputs: Tensor) -> Tensor:
        return unsquash(outputs) if self._rescales else outputs


class _Distributional(Head):
    def forward(self, features: Tensor) -> Tensor:
        return self.predict(features).q

    def _outputs(self, features: Tensor) -> Tensor:
        return self._combined(self.linear(features).unflatten(1, self._rows))


class CategoricalHead(_Distributional):
    """C51: a probability for each of some fixed values, its atoms (Bellemare et al. 2017)."""

    atoms: Tensor

    def __init__(self, features: int, actions: int, settings: NetworkSettings) -> None:
        super().__init__(features, actions, settings, settings.atom_count)
        self.register_buffer("atoms", torch.linspace(-1, 1, settings.atom_count))

    def predict(self, features: Tensor) -> Prediction:
        log_probabilities = self._outputs(features).log_softmax(dim=2)
        q = log_probabilities.exp() @ self.atoms
        return Prediction(q, self.atoms.expand_as(log_probabilities), log_probabilities)

    def spread(self, low: float, high: float, typical: float = math.inf) -> None:
        """Evenly up to a typical size of return, and ever more thinly beyond it."""
        ends = torch.tensor([low, high], dtype=torch.float64)
        shares = torch.linspace(0, 1, len(self.atoms), dtype=ends.dtype)

        def between(ends: Tensor) -> Tensor:
            return torch.lerp(ends[0], ends[1], shares)

        if self._rescales:
            self.atoms.copy_(unsquash(between(squash(ends))))
        elif typical < math.inf:
            self.atoms.copy_(typical * between((ends / typical).asinh()).sinh())
        else:
            self.atoms.copy_(between(ends))

    @torch.no_grad()
    def carry_over(self, old_atoms: Tensor) -> None:
        """Each atom takes the logits of the old one nearest to it, so the values stay."""
        distances = (self.atoms.unsqueeze(1) - old_atoms).abs()
        for parameter in self.linear.parameters():
            rows = parameter.unflatten(0, self._rows)
            rows.copy_(rows[:, distances.argmin(dim=1)])
        first, last = distances[:, [0, -1]].argmin(dim=0).tolist()
        bias = self.linear.bias.unflatten(0, self._rows)
        bias[:, :first] -= _UNLIKELY
        bias[:, last + 1 :] -= _UNLIKELY


class QuantileHead(_Distributional):
    """QR-DQN: the values at fixed, evenly spaced levels (Dabney et al. 2018a)."""

    levels: Tensor

    def __init__(self, features: int, actions: int, settings: NetworkSettings) -> None:
        super().__init__(features, actions, settings, settings.atom_count)
        self.register_buffer("levels", _midpoints(settings.atom_count), persistent=False)

    def predict(self, features: Tensor) -> Prediction:
        values = self._unsquashed(self._outputs(features))
        return Prediction(
            values.mean(dim=2), values, levels=self.levels.expand(values.shape[0], -1)
        )


class ImplicitHead(Head):
    """IQN: the value at any level, which scales the features (Dabney et al. 2018b)."""

    frequencies: Tensor
    levels: Tensor

    def __init__(self, features: int, actions: int, settings: NetworkSettings) -> None:
        super().__init__(features, actions, settings)
        self._draws = settings.atom_count
        self.embedding = nn.Linear(_COSINES, features)
        with torch.no_grad():  # so that it starts as a scalar head, and learns as fast as one
            self.embedding.weight.mul_(0.1)
            self.embedding.bias.fill_(1)
        self.register_buffer("frequencies", math.pi * torch.arange(_COSINES), persistent=False)
        self.register_buffer("levels", _midpoints(_ACTING_LEVELS), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        if self._rescales:
            return self.quantiles(features, self.levels).mean(dim=2)
        # The rest is linear, so the mean over levels can be taken first.
        return super().forward(features * self._embedded(self.levels).mean(dim=0))

    def predict(self, features: Tensor) -> Prediction:
        """In training at random levels, one from each equal stretch, and else at even ones."""
        levels = self.levels.expand(len(features), -1)
        if self.training:
            shares = torch.rand(len(features), self._draws, device=features.device)
            levels = (shares + torch.arange(self._draws, device=features.device)) / self._draws
        return Prediction(self(features), self.quantiles(features, levels), levels=levels)

    def quantiles(self, features: Tensor, levels: Tensor) -> Tensor:
        """[n, actions, k] at the levels [k] or [n, k]."""
        outputs = self.linear(features.unsqueeze(1) * self._embedded(levels))
        return self._unsquashed(self._combined(outputs.transpose(1, 2)))

    def _embedded(self, levels: Tensor) -> Tensor:
        return torch.relu(self.embedding((levels.unsqueeze(-1) * self.frequencies).cos()))


def build_head(features: int, actions: int, settings: NetworkSettings) -> Head:
    kinds = {"scalar": Head, "c51": CategoricalHead, "qr": QuantileHead, "iqn": ImplicitHead}
    head: Head = kinds[settings.head](features, actions, settings)
    return head


def _midpoints(count: int) -> Tensor:
    return (torch.arange(count) + 0.5) / count
