"""What a run says of itself at one moment. A figure that does not exist yet is None."""

from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from qfleet.core.board.messages import Counts

State = Literal["starting", "running", "finished", "stopped", "failed"]
LimitKind = Literal[
    "limited_by_environment",
    "limited_by_actors",
    "limited_by_learner",
    "limited_by_replay",
    "limited_by_both",
]
WarningKind = Literal[
    "divergence",
    "overestimation",
    "no_reward",
    "stale_weights",
    "memory",
    "silence",
    "checkpoint",
    "clipping",
]
Kind = Literal["progress", "healthy", "warm_up", LimitKind, WarningKind]
Total = Annotated[int, Field(ge=0, lt=2**63)]
Figure = Annotated[float, Field(allow_inf_nan=False)] | None


def _figure(description: str, default: int | None = None) -> Any:
    """The description goes to the OpenAPI schema and to Prometheus."""
    return field(default=default, metadata={"description": description})


@dataclass(frozen=True)
class Finding:
    """One sentence of the diagnosis. Only a warning means that something is wrong."""

    kind: Kind
    level: Literal["note", "warning"]
    text: str
    advice: str = ""
    setting: str | None = None  # the one to try first
    role: str | None = None


@dataclass(frozen=True)
class RoleSummary:
    role: str
    index: int
    host: str
    pid: int
    restarts: int = 0
    incarnation: int = 0
    waiting_seconds: Figure = None
    activity: Literal["working", "waiting", "done", "silent"] | None = None
    waiting_share: Figure = None
    memory_bytes: Total | None = None
    weights_lag_updates: Figure = None


@dataclass(frozen=True)
class ShardSummary:
    index: int
    transitions: Total
    capacity: Total
    bytes: Total


@dataclass(frozen=True)
class Totals:
    """The figures that a resume carries on from."""

    counts: dict[str, int] = field(default_factory=lambda: Counts()._asdict())
    seconds: float = 0
    recent_returns: tuple[float, ...] = ()
    first_return_mean: float | None = None
    eval_return_mean: float | None = None
    best_eval_return_mean: float | None = None
    reward_range: tuple[float, float] | None = None


@dataclass(frozen=True, kw_only=True)
class Metrics:
    """A line of `metrics.jsonl`. Shares and recent rates are over the last few seconds."""

    state: State
    reason: str | None = _figure("Why the run ended")
    monitor_url: str | None = _figure("Where the run's own monitor is, while it is served")
    seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] = _figure("Time run", 0)
    seconds_left: Figure = _figure("Time to the first limit on steps, updates or time")

    env_steps: Total = _figure("Agent steps, over all actors", 0)
    episodes: Total = _figure("Training episodes that have ended", 0)
    terminations: Total = _figure("Steps that ended a return, unlike a time limit", 0)
    evaluated_steps: Total = _figure("The last point of a fixed protocol that was evaluated", 0)
    inserts: Total = _figure("Transitions that replay has taken", 0)
    samples: Total = _figure("Transitions that the learner has learned from", 0)
    updates: Total = _figure("Gradient updates", 0)
    steps_per_second: Figure = _figure("Agent steps a second since the warm-up ended")
    recent_steps_per_second: Figure = _figure("Agent steps a second")
    recent_updates_per_second: Figure = _figure("Updates a second")
    replay_ratio: Figure = _figure("Samples for each insert since the warm-up")

    return_mean: Figure = _figure("Mean return of the last 20 training episodes")
    first_return_mean: Figure = _figure("Mean return of the first 20 training episodes")
    eval_return_mean: Figure = _figure("Mean return of the latest evaluation")
    best_eval_return_mean: Figure = _figure("Mean return of the best policy's evaluation")
    last_eval_return_mean: Figure = _figure("Mean return of the last weights, once a run has ended")
    reward_min: Figure = _figure("Lowest reward that the learner has been given")
    reward_max: Figure = _figure("Highest reward that the learner has been given")
    q_predicted: Figure = _figure("Mean Q-value of the actions that actors took lately")
    return_earned: Figure = _figure("Mean discounted return that followed those actions")
    q_mean: Figure = _figure("Mean Q-value in the latest batch")
    loss: Figure = _figure("Loss of the latest batch")
    clipped_share: Figure = _figure("Share of the latest batch's targets outside C51's support")
    epsilon: Figure = _figure("The fleet's mean chance of a random action")
    weights_lag_updates: Figure = _figure("Updates since the oldest weights that an actor used")

    actor_waiting_share: Figure = _figure("Share of actors' time spent waiting for their turn")
    actor_environment_share: Figure = _figure("Share of actors' time spent in environments")
    actor_replay_share: Figure = _figure("Share of actors' time spent on inserts")
    learner_waiting_share: Figure = _figure("Share of the learner's time spent waiting its turn")
    learner_replay_share: Figure = _figure("Share of the learner's time spent on fetches")
    cpu_share: Figure = _figure("Share of the cores that actors, learner and evaluator use")

    replay_transitions: Total = _figure("Transitions held, over all shards", 0)
    replay_bytes: Total = _figure("Memory of all shards, with indexes and priorities", 0)
    roles_memory_bytes: Total | None = _figure("Memory of actors, learner and evaluator")
    checkpoint_age_seconds: Figure = _figure("Time run since the last checkpoint")
    checkpoint_env_steps: Total | None = _figure("Agent steps in the last checkpoint")
    available_memory_bytes: Total | None = _figure("Memory that the run could still take")

    plugin_metrics: dict[str, Annotated[float, Field(allow_inf_nan=False)]] = field(
        default_factory=dict,
        metadata={"description": "A loss's or an exploration rule's own metric"},
    )


@dataclass(frozen=True, kw_only=True)
class Summary(Metrics):
    """`summary.json`: the metrics, and what would make their history mostly repetition."""

    name: str = ""
    trouble: str | None = _figure("Why a file or a checkpoint could not be saved")
    env_id: str = ""
    written_at: Figure = _figure("When this was written, in seconds since 1970")
    goal_score: Figure = _figure("The setting limits.score")
    samples_per_insert: Figure = _figure("The setting replay.samples_per_insert")
    silence_seconds: Figure = _figure("The setting fleet.silence_seconds")
    diagnosis: list[Finding] = field(default_factory=list)
    roles: list[RoleSummary] = field(default_factory=list)
    shards: list[ShardSummary] = field(default_factory=list)

    @property
    def ended(self) -> bool:
        return self.state not in ("starting", "running")

    def ending(self, state: State, reason: str) -> Summary:
        """The last figures of a run. After a failure, only its warnings still hold."""
        kept = [each for each in self.diagnosis if state != "failed" or each.level == "warning"]
        return replace(
            self, state=state, reason=reason, monitor_url=None, seconds_left=None, diagnosis=kept
        )

    def metrics(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(Metrics)}

    def numbers(self) -> dict[str, float]:
        """Every figure that exists, flat, as trackers take them."""
        own = {f"plugin/{name}": value for name, value in self.plugin_metrics.items()}
        return {k: v for k, v in self.metrics().items() if isinstance(v, int | float)} | own
