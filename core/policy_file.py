"""A policy on disk: safetensors, with a JSON card that says how to use the weights."""

import json
from pathlib import Path

import safetensors
import safetensors.numpy
from pydantic import BaseModel

from qfleet.core.errors import BadInputError
from qfleet.core.policy import Policy
from qfleet.core.settings import EnvSettings, EvalSettings, NetworkSettings
from qfleet.core.spaces import Spaces

FORMAT = 1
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


def policy_bytes(card: PolicyCard, weights: bytes) -> bytes:
    tensors = safetensors.numpy.load(weights)
    return safetensors.numpy.save(tensors, metadata={_CARD_KEY: json.dumps(card.model_dump())})


def read_policy(path: Path) -> tuple[Policy, PolicyCard]:
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            fields = json.loads((file.metadata() or {})[_CARD_KEY])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if fields["format"] > FORMAT:
            raise ValueError(f"it has format {fields['format']}, which needs a newer qfleet")
        card = PolicyCard.model_validate(fields)
        policy = Policy(card.spaces, card.network)
        policy.network.load_state_dict(tensors)
    except (KeyError, TypeError) as error:
        raise BadInputError(f"{path} is not a policy that qfleet saved.") from error
    except (OSError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise BadInputError(f"Cannot read the policy in {path}: {error}") from error
    return policy, card
