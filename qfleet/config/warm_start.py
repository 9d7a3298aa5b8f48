"""Starts a run from the weights of a saved policy."""

from pathlib import Path

from qfleet.config.choices import Choices, flatten
from qfleet.core.errors import BadInputError
from qfleet.core.factories import needs_import
from qfleet.core.policy_file import StoredPolicy, read_policy
from qfleet.core.settings import Settings
from qfleet.core.spaces import Spaces
from qfleet.run_files import find_policy


def read_start(where: str) -> StoredPolicy:
    return read_policy(find_policy(Path(where), latest=False))


def laid_over(start: StoredPolicy, typed: Choices) -> Choices:
    """The typed choices, over those that its weights need. Code that it names must be typed."""
    card = start.card
    if needs_import(torso := card.network.torso) and "network.torso" not in typed:
        raise BadInputError(
            f"The policy in {start.path} names code to import: {torso!r}.\n"
            "If you trust it, set network.torso to that."
        )
    choices = flatten(
        {"network": card.network.model_dump(), "env.frame_stack": card.env.frame_stack}
    )
    return choices | typed | {"learner.warm_start": str(start.path.absolute())}


def check_start(start: StoredPolicy, settings: Settings, spaces: Spaces) -> None:
    if (start.card.spaces.parts, start.card.spaces.actions, start.card.spaces.stack) != (
        spaces.parts,
        spaces.actions,
        spaces.stack,
    ):
        raise BadInputError(
            f"The policy in {start.path} is for other spaces than {settings.env.id} has.\n"
            f"The policy: {start.card.spaces}\nThe environment: {spaces}"
        )
    start.build(settings.network)
