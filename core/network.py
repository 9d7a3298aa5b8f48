"""The Q-network: an encoder, a torso and a head."""

from typing import Self

import safetensors.torch
import torch
from torch import Tensor, nn

from qfleet.core.encoders import build_encoder
from qfleet.core.settings import NetworkSettings
from qfleet.core.spaces import Spaces
from qfleet.core.torsos import build_torso, is_convolutional

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


class QNetwork(nn.Module):
    """Observations [n, *shape] to Q-values [n, actions]."""

    def __init__(self, spaces: Spaces, settings: NetworkSettings) -> None:
        super().__init__()
        self._torso_dtype = torch.float32
        self.encoder = build_encoder(spaces, flat=not is_convolutional(settings))
        self.torso, features = build_torso(settings, spaces)
        self.head = Head(features, spaces.actions.count, dueling=settings.dueling)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def rounded(self, precision: str) -> Self:
        """Put the torso in this precision. The head stays in fp32: action gaps are too fine."""
        self._torso_dtype = _DTYPES[precision]
        self.torso.to(self._torso_dtype)
        return self

    def forward(self, observations: Tensor) -> Tensor:
        features = self.torso(self.encoder(observations, self._torso_dtype))
        q: Tensor = self.head(features.float())
        return q

    def dump_weights(self) -> bytes:
        tensors = {name: value.cpu().contiguous() for name, value in self.state_dict().items()}
        return safetensors.torch.save(tensors)

    def load_weights(self, data: bytes) -> None:
        self.load_state_dict(safetensors.torch.load(data))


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
