"""A user's own torso, behind the same encoders and in front of the same head as the others."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from qfleet.core import factories
from qfleet.core.errors import BadInputError
from qfleet.core.settings import NetworkSettings
from qfleet.core.torsos import Shape

_FORM = (
    "network.torso takes `def make(shape) -> torch.nn.Module`, where the module maps floats "
    "[n, *shape] to features [n, any]."
)
_TRIAL_BATCH = 3


class OwnTorso(nn.Module):
    """It gets pictures with their channels first, as PyTorch's layers take them.

    Where an observation has several parts, its shapes and its inputs are dictionaries.
    """

    def __init__(self, settings: NetworkSettings, shapes: Shape | Mapping[str, Shape]) -> None:
        super().__init__()
        name, make = settings.torso, factories.load(settings.torso)
        trial: Tensor | dict[str, Tensor]
        if isinstance(shapes, Mapping):
            trial = {part: torch.zeros(_TRIAL_BATCH, *shape) for part, shape in shapes.items()}
            shapes = {part: _channels_first(each).shape[1:] for part, each in trial.items()}
            shapes = {part: tuple(shape) for part, shape in shapes.items()}
        else:
            trial = torch.zeros(_TRIAL_BATCH, *shapes)
            shapes = tuple(_channels_first(trial).shape[1:])
        with factories.users_code(f"The network {name} failed for the shape {shapes}", _FORM):
            self.module = make(shapes, **settings.kwargs)
            if not isinstance(self.module, nn.Module):
                raise BadInputError(f"{name} gave a {type(self.module).__name__}.\n{_FORM}")
            with torch.no_grad():  # which also builds any lazy layers
                features = self.eval()(trial)
        if not (isinstance(features, Tensor) and features.shape[:-1] == (_TRIAL_BATCH,)):
            got = list(features.shape) if isinstance(features, Tensor) else type(features).__name__
            raise BadInputError(f"{name} gave {got} for {_TRIAL_BATCH} observations.\n{_FORM}")
        self.features = features.shape[1]
        self.train()

    def forward(self, inputs: Tensor | Mapping[str, Tensor]) -> Tensor:
        features: Tensor = self.module(
            _channels_first(inputs)
            if isinstance(inputs, Tensor)
            else {part: _channels_first(each) for part, each in inputs.items()}
        )
        return features


def _channels_first(inputs: Tensor) -> Tensor:
    return inputs.permute(0, 3, 1, 2).contiguous() if inputs.ndim == 4 else inputs
