"""What a data set changes in a run's settings."""

import math
from dataclasses import dataclass, field

from qfleet.actors.environments import Drawn, Environments, Traits
from qfleet.config.choices import Choices
from qfleet.core.errors import BadInputError
from qfleet.core.settings import Settings
from qfleet.core.spaces import Spaces
from qfleet.datasets.source import Source
from qfleet.replay_service.segments import Segment

# What a resume chooses anew, when a run goes from no actors to some, or back.
OF_THE_MODE = ("replay.capacity", "algorithm.conservative", "eval.every_steps", "limits.")
_PASSES, _LEAST_UPDATES = 25, 3000  # with many more passes, a policy gets worse again


@dataclass(frozen=True)
class NoSimulator:
    """The task of a run that knows only its data's spaces."""

    spaces: Spaces
    name: str = ""
    traits: Traits = field(default_factory=Traits)

    def open(self, indexes: range, patience_seconds: float = math.inf) -> Environments:
        raise BadInputError("This run has no environment.")

    def open_drawn(self, index: int) -> Drawn:
        raise BadInputError("This run has no environment.")


def with_data(defaults: Choices, count: int, asked: Settings) -> Choices:
    """With no actors, nothing corrects a value that is too high, so the learner is conservative."""
    if asked.fleet.actors:
        usual = defaults.get("replay.capacity", asked.replay.capacity)
        return defaults | {"replay.capacity": usual + count}
    own = {"replay.capacity": count, "replay.alpha": 0}
    own |= {"algorithm.conservative": 1, "algorithm.n_step": 1}  # longer returns are the logger's
    updates = max(_PASSES * count // asked.learner.batch_size, _LEAST_UPDATES)
    limits = {"limits.steps": None, "limits.updates": updates} if "limits.steps" in defaults else {}
    return defaults | own | limits | {"eval.polish_share": 0}


def check_offline(settings: Settings) -> None:
    if not settings.replay.dataset:
        raise BadInputError("fleet.actors is 0, so there is nothing to learn from.\nAdd --dataset.")
    if settings.limits.steps or settings.eval.every_steps:
        raise BadInputError(
            "From a data set alone no steps are made, so --steps and eval.every_steps never come.\n"
            "Use --updates, or add --actors 1 to play as well."
        )
    if settings.limits.score is not None and not settings.env.id:
        raise BadInputError("--score needs an environment to play in.\nName one, or use --updates.")


def check_room(settings: Settings, count: int) -> None:
    if count > settings.replay.capacity:
        raise BadInputError(
            f"{settings.replay.dataset} has {count:,} transitions, and replay.capacity is "
            f"{settings.replay.capacity:,}.\nRaise it, or leave it out."
        )


def read_data(source: Source, spaces: Spaces, settings: Settings) -> tuple[Segment, ...]:
    segments = tuple(source.segments(spaces, settings))
    if (found := sum(len(each.transitions) for each in segments)) != source.count:
        raise BadInputError(
            f"{source.path} says that it has {source.count:,} transitions, and has {found:,}."
        )
    return segments
