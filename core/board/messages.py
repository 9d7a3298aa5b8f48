"""What is written on the board."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

RECENT_EPISODES = 20  # that the training return is a mean of
MOST_WAITING_EVALUATIONS = 64  # beyond this the oldest are dropped
BOARD, LEARNER = "board 0", "learner 0"
VERSIONS_PER_LEARNER = 2**32  # so that a later incarnation's weights are always the newer


class Activity(StrEnum):
    WORKING = "working"
    WAITING = "waiting"
    DONE = "done"


class Counts(NamedTuple):
    """Running totals, never increments: a report that arrives twice counts once."""

    env_steps: int = 0
    episodes: int = 0
    inserts: int = 0  # transitions that a shard has taken
    samples: int = 0  # transitions that the learner has learned from
    updates: int = 0
    terminations: int = 0  # steps that ended a return, unlike a time limit
    evaluated_steps: int = 0  # the last point of a fixed protocol that the evaluator has taken up

    def is_evaluation_due(self, period_steps: int) -> bool:
        return self.env_steps // period_steps > self.evaluated_steps // period_steps

    @classmethod
    def total(cls, counts: Iterable[Iterable[int]]) -> Counts:
        return cls(*map(sum, zip(*counts, strict=True)))


@dataclass(frozen=True)
class Report:
    """A role's heartbeat. The supervisor writes beat 0, with the counts that the role inherits."""

    role: str
    index: int
    incarnation: int = 0  # never used twice for one kind of role
    host: str = ""
    pid: int = 0
    beat: int = 0
    activity: Activity = Activity.WORKING
    longest_step_seconds: float = 0.0
    memory_bytes: int = 0
    counts: Counts = field(default_factory=Counts)
    figures: dict[str, float] = field(default_factory=dict)
    meters: dict[str, float] = field(default_factory=dict)  # see Heartbeat
    recent_returns: tuple[float, ...] = ()  # the newest last

    @property
    def name(self) -> str:
        return f"{self.role} {self.index}"


@dataclass(frozen=True)
class Orders:
    """From the supervisor to everyone."""

    actors: int = 1  # those with a higher index retire
    origin_inserts: int = 0  # the totals from which the replay ratio is held
    origin_updates: int = 0
    stop: bool = False
    hurry: bool = False  # to stop, so an evaluation that is under way is dropped
    evaluate_last: bool = True
    hold_evaluations: bool = False  # while an actor has the only instance of the environment
    confirm_contenders: bool = True
    evaluations_asked: int = 0  # goes up by one to ask for an evaluation now
    states_asked: int = 0  # likewise, for the learner's state
    number: int = 0  # goes up with each change, so that a board that has lost one is noticed


@dataclass(frozen=True)
class View:
    totals: Counts = field(default_factory=Counts)
    weights_version: int = 0  # 0: none yet
    orders: Orders = Orders()
    replaced: bool = False  # a later incarnation has taken this role's place


@dataclass(frozen=True)
class Weights:
    version: int
    env_steps: int
    updates: int
    last: bool  # the learner has ended
    data: bytes = field(repr=False)  # safetensors

    @property
    def incarnation(self) -> int:
        return self.version // VERSIONS_PER_LEARNER


@dataclass(frozen=True)
class LearnerState:
    incarnation: int
    updates: int
    samples: int
    data: bytes = field(repr=False)  # safetensors


@dataclass(frozen=True)
class Episode:
    score: float
    steps: int
    cut_short: bool  # by the evaluation's step limit


@dataclass(frozen=True)
class Evaluation:
    weights: Weights
    episodes: tuple[Episode, ...]
    due_steps: int | None = None  # the point of a fixed protocol that it is for

    @property
    def returns(self) -> list[float]:
        return [episode.score for episode in self.episodes]

    @property
    def mean(self) -> float:
        return sum(self.returns) / len(self.episodes)


class Collected(NamedTuple):
    reports: list[Report]
    evaluations: list[Evaluation]
    orders: Orders | None
