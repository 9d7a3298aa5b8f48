"""The Q-network: an encoder, a torso and a head."""

import math
from collections.abc import Mapping
from typing import Self, TypeAlias

import safetensors.torch
import torch
from torch import Tensor, nn

from qfleet.core.encoders import Encoder, PartsEncoder, build_encoder
from qfleet.core.factories import is_factory
from qfleet.core.own_torso import OwnTorso
from qfleet.core.settings import NetworkSettings
from qfleet.core.spaces import MASK, Spaces
from qfleet.core.torsos import PartsTorso, build_torso

Observations: TypeAlias = Mapping[str, Tensor]  # as `Spaces.split` gives them

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


class QNetwork(nn.Module):
    """Observations to Q-values [n, actions]. An action that is masked is worth −∞.

    The values are counted in `value_unit`s, so that they are of one size whatever a task pays.
    """

    value_unit: Tensor

    def __init__(self, spaces: Spaces, settings: NetworkSettings) -> None:
        super().__init__()
        first, *others = spaces.parts
        self._torso_dtype, self._only_part = torch.float32, None if others else first.name
        self.encoder: Encoder | PartsEncoder = (
            PartsEncoder(spaces.parts, spaces.stack)
            if others
            else build_encoder(first, spaces.stack)
        )
        self.torso, features = _build_torso(settings, spaces, self.encoder)
        self.head = Head(features, spaces.actions.count, dueling=settings.dueling)
        self.register_buffer("value_unit", torch.ones(()))

    def rounded(self, precision: str) -> Self:
        """Put the torso in this precision. The head stays in fp32: action gaps are too fine."""
        self._torso_dtype = _DTYPES[precision]
        self.torso.to(self._torso_dtype)
        return self

    def fit(self, observations: Observations, value_unit: float) -> None:
        self.encoder.fit(self._parts(observations))  # type: ignore[arg-type]
        self.value_unit.fill_(value_unit)

    def forward(self, observations: Observations) -> Tensor:
        features = self.torso(self.encoder(self._parts(observations), self._torso_dtype))
        q: Tensor = self.head(features.float())
        return q.where(observations[MASK], -math.inf) if MASK in observations else q

    def dump_weights(self) -> bytes:
        return dump_tensors(self.state_dict())

    def load_weights(self, data: bytes) -> None:
        self.load_state_dict(safetensors.torch.load(data))

    def _parts(self, observations: Observations) -> Tensor | Observations:
        return observations[self._only_part] if self._only_part else observations


def dump_tensors(tensors: Mapping[str, Tensor]) -> bytes:
    """As copies: safetensors takes neither channels-last nor the weights that layers share."""
    plain = {"device": "cpu", "copy": True, "memory_format": torch.contiguous_format}
    return safetensors.torch.save({name: each.to(**plain) for name, each in tensors.items()})  # type: ignore[call-overload]


def _build_torso(
    settings: NetworkSettings, spaces: Spaces, encoder: Encoder | PartsEncoder
) -> tuple[nn.Module, int]:
    torso: nn.Module
    if is_factory(settings.torso):
        return (torso := OwnTorso(settings, encoder.shape)), torso.features
    if isinstance(encoder, PartsEncoder):
        torso = PartsTorso(settings, spaces.parts, encoder.shape)
        features = torso.features
    else:
        torso, features = build_torso(settings, spaces.parts[0], encoder.shape)
    return torso.to(memory_format=torch.channels_last), features  # type: ignore[call-overload]


class Head(nn.Module):
    """Q from features. Dueling: Q = V + A − mean A (Wang et al. 2016)."""

    def __init__(self, features: int, actions: int, *, dueling: bool) -> None:
        super().__init__()
        self._dueling = dueling
        self.linear = nn.Linear(features, actions + dueling)
        with torch.no_grad():  # so that the first targets are rewards, not noise
            self.linear.weight.mul_(0.1)
            self.linear.bias.zero_()

    def forward(self, features: Tensor) -> Tensor:
        outputs: Tensor = self.linear(features)
        if not self._dueling:
            return outputs
        value, advantage = outputs[:, :1], outputs[:, 1:]
        return value + advantage - advantage.mean(dim=1, keepdim=True)
