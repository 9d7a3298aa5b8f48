"""The Q-network: an encoder, a torso and a head."""

import math
from collections.abc import Mapping
from typing import Self

import safetensors.torch
import torch
from torch import Tensor, nn

from qfleet.core.encoders import Encoder, ImageEncoder, PartsEncoder, build_encoder
from qfleet.core.factories import is_factory
from qfleet.core.heads import ImplicitHead, Prediction, build_head
from qfleet.core.layers import NoisyLinear
from qfleet.core.own_torso import OwnTorso
from qfleet.core.rescaling import squash
from qfleet.core.settings import NetworkSettings
from qfleet.core.spaces import MASK, Spaces
from qfleet.core.torsos import TAKE_FOREGROUND, PartsTorso, build_torso

type Observations = Mapping[str, Tensor]  # as `Spaces.split` gives them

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
        self.head = build_head(features, spaces.actions.count, settings)
        self._takes_foreground = settings.torso in TAKE_FOREGROUND
        self._rescales = settings.value_rescaling
        self.register_buffer("value_unit", torch.ones(()))

    def rounded(self, precision: str) -> Self:
        """Put the torso in this precision. The head stays in fp32: action gaps are too fine."""
        self._torso_dtype = _DTYPES[precision]
        self.torso.to(self._torso_dtype)
        return self

    def tuned(self) -> Self:
        """Use Numba's kernels on a CPU. The values are the same, but it cannot be recorded."""
        for encoder in self.encoder.modules():
            if isinstance(encoder, ImageEncoder):
                encoder.uses_kernels, encoder.gives_foreground = True, self._takes_foreground
        return self

    def fit(self, observations: Observations, value_unit: float) -> None:
        self.encoder.fit(self._parts(observations))  # type: ignore[arg-type]
        self.value_unit.fill_(value_unit)

    def forward(self, observations: Observations) -> Tensor:
        return _masked(self.head(self._features(observations)), observations)

    def predict(self, observations: Observations) -> Prediction:
        """With each action's distribution of returns."""
        prediction = self.head.predict(self._features(observations))
        return prediction._replace(q=_masked(prediction.q, observations))

    def squash(self, values: Tensor) -> Tensor:
        """To where errors are measured: with value rescaling h(values), and else as they are."""
        return squash(values) if self._rescales else values

    def with_noise(self) -> Self:
        """As `eval`, but noisy layers stay noisy and IQN still draws its levels."""
        self.eval()
        for module in self.modules():
            if isinstance(module, NoisyLinear | ImplicitHead):
                module.training = True
        return self

    def dump_weights(self) -> bytes:
        return dump_tensors(self.state_dict())

    def load_weights(self, data: bytes) -> None:
        self.load_state_dict(safetensors.torch.load(data))

    def _features(self, observations: Observations) -> Tensor:
        features: Tensor = self.torso(self.encoder(self._parts(observations), self._torso_dtype))
        return features.float()

    def _parts(self, observations: Observations) -> Tensor | Observations:
        return observations[self._only_part] if self._only_part else observations


def _masked(q: Tensor, observations: Observations) -> Tensor:
    return q.where(observations[MASK], -math.inf) if MASK in observations else q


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
        torso = PartsTorso(settings, spaces.parts, encoder.shape, spaces.stack)
        features = torso.features
    else:
        torso, features = build_torso(settings, spaces.parts[0], encoder.shape, spaces.stack)
    return torso.to(memory_format=torch.channels_last), features
