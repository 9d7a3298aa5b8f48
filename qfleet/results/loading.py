"""Opens a stored policy. Code that it names is imported only with consent."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from qfleet.core import factories
from qfleet.core.errors import BadInputError, untrusted
from qfleet.core.policy import Policy
from qfleet.core.policy_file import StoredPolicy, read_policy
from qfleet.core.settings import EvalSettings
from qfleet.core.spaces import Spaces
from qfleet.run_files import find_policy

if TYPE_CHECKING:
    from qfleet.actors.environments import Task

type PathLike = str | os.PathLike[str]
type Code = str | factories.Factory  # by name, or the callable itself


def load(
    run: PathLike, *, latest: bool = False, trust_code: bool = False, torso: Code | None = None
) -> Policy:
    """The best policy of a run, or its last. `run` is its directory, or a policy's file.

    It starts no Ray, needs no GPU, and runs none of the environment's code. A torso of your own
    needs `trust_code`, or else its factory as `torso`.
    """
    return Opened(run, latest, trust_code).policy(torso)


@dataclass
class Opened:
    run: PathLike
    latest: bool
    trust_code: bool
    command: tuple[str, ...] = ()  # the name and options of the one that does the same

    def __post_init__(self) -> None:
        self._stored: StoredPolicy = read_policy(find_policy(Path(self.run), latest=self.latest))

    @property
    def protocol(self) -> EvalSettings:
        return self._stored.card.eval

    def policy(self, torso: Code | None, spaces: Spaces | None = None) -> Policy:
        """`spaces` are those of its `task`."""
        network = self._stored.card.network
        if torso is not None:
            network = network.model_copy(update={"torso": factories.name_of(torso)})
        elif factories.needs_import(network.torso):
            self._check_trust(network.torso)
        return self._stored.build(network, spaces)

    def task(self, env: Code | None) -> Task:
        """`env` takes the place of the stored name. It gets the stored arguments."""
        from qfleet.actors.tasks import find_task, names_code  # `load` does without Gymnasium

        card = self._stored.card
        if env is None and not card.env.id:
            raise BadInputError(
                "This policy was learned from data alone.\nName an environment with --env."
            )
        if env is None and names_code(card.env.id):
            self._check_trust(card.env.id)
        name = card.env.id if env is None else factories.name_of(env)
        task = find_task(card.env.model_copy(update={"id": name}))
        if not card.env.id and _any_float(task.spaces) != _any_float(card.spaces):
            raise BadInputError(
                f"This policy has its data's spaces: {card.spaces}.\n{task.name} has {task.spaces}."
                "\nTrain with the environment named, and the policy gets those."
            )
        if card.env.id and task.spaces != card.spaces:
            raise BadInputError(
                f"{task.name} has changed since this policy was trained.\n"
                f"Then: {card.spaces}\nNow: {task.spaces}"
            )
        return task

    def _check_trust(self, name: str) -> None:
        if not self.trust_code:
            words = [*self.command[:1], os.fspath(self.run), *self.command[1:]]
            raise untrusted(name, [*words, *["--latest"] * self.latest] if self.command else [])


def _any_float(spaces: Spaces) -> Spaces:
    """Logs often hold float64 where the environment gave float32."""
    parts = (
        replace(part, dtype="float") if "float" in part.dtype else part for part in spaces.parts
    )
    return replace(spaces, parts=tuple(parts))
