"""A policy on disk: safetensors, with a JSON card that says how to use the weights."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import BaseModel

from qfleet.core.errors import BadInputError
from qfleet.core.formats import spaces_of_format_1
from qfleet.core.policy import Policy
from qfleet.core.settings import EnvSettings, EvalSettings, NetworkSettings
from qfleet.core.spaces import Spaces

FORMAT = 3
_CARD_KEY = "qfleet"


class PolicyCard(BaseModel, frozen=True):
    format: int = FORMAT
    spaces: Spaces
    network: NetworkSettings
    env: EnvSettings
    eval: EvalSettings
    env_steps: int
    updates: int
    score: float | None = None  # the mean of its evaluation


@dataclass(frozen=True)
class StoredPolicy:
    """Reading one runs none of the code that its card names."""

    path: Path
    card: PolicyCard
    weights: bytes

    def build(self, network: NetworkSettings | None = None, spaces: Spaces | None = None) -> Policy:
        """This loads the torso's factory, if it has one."""
        policy = Policy(spaces or self.card.spaces, network or self.card.network)
        try:
            policy.network.load_weights(self.weights)
        except RuntimeError as error:
            cause = " ".join(str(error).split()[6:])[:300]
            raise BadInputError(
                f"The weights in {self.path} do not fit the network: {cause}"
            ) from error
        return policy


def policy_bytes(card: PolicyCard, weights: bytes) -> bytes:
    tensors = safetensors.numpy.load(weights)
    return safetensors.numpy.save(tensors, metadata={_CARD_KEY: json.dumps(card.model_dump())})


def read_policy(path: Path) -> StoredPolicy:
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            fields = json.loads((file.metadata() or {})[_CARD_KEY])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if fields["format"] > FORMAT:
            raise ValueError(f"it has format {fields['format']}, which needs a newer qfleet")
        if fields["format"] == 1:
            fields["spaces"] = spaces_of_format_1(fields["spaces"])
            tensors["value_unit"] = np.ones((), np.float32)
        return StoredPolicy(
            path, PolicyCard.model_validate(fields), safetensors.numpy.save(tensors)
        )
    except (KeyError, TypeError) as error:
        raise BadInputError(f"{path} is not a policy that qfleet saved.") from error
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise BadInputError(f"Cannot read the policy in {path}: {error}") from error
