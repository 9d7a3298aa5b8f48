"""Every setting, with its type and range. A part takes its own section, never the whole.

The values here are the defaults for observations that are categories. `qfleet.config` lays the
recipe for other tasks, the hardware's plan and the user's choices over them.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from qfleet.core.factories import is_factory
from qfleet.core.units import (
    AnyCase,
    Count,
    Fraction,
    MirrorUrl,
    Positive,
    Real,
    Seconds,
    Whole,
    built_in_or_factory,
)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True)


class EnvSettings(Section):
    id: str = ""
    kwargs: dict[str, Any] = {}
    clip_rewards: bool = False  # to ±1, for training only
    frame_stack: Annotated[Count, Field(le=64)] | None = None  # unset: 1, or for Atari 4
    max_episode_steps: Count | None = None  # unset: the environment's own limit
    max_instances: Count | None = None  # that may be open at once, over the whole run
    threads: bool | None = None  # a thread for each instance; unset: if they mostly wait
    check_bounds: bool = True  # of a Box, in the probe
    sticky_actions: Fraction | None = None  # Atari only
    life_ends_return: bool | None = None  # Atari only: for training; the game goes on


class NetworkSettings(Section):
    torso: Annotated[
        str,
        built_in_or_factory("auto", "smooth", "nature", "small", "impala", "grid", "mlp", "linear"),
    ] = "auto"
    kwargs: dict[str, Any] = {}  # for a factory
    dueling: bool = True
    shared_advantages: bool = False  # between actions that have a control in common
    head: Annotated[Literal["scalar", "c51", "qr", "iqn"], AnyCase] = "scalar"
    atoms: Annotated[Count, Field(ge=2, le=1024)] | None = (
        None  # or quantiles; unset: the head's usual
    )
    v_min: Real | None = None  # of C51's support; unset: from the task
    v_max: Real | None = None
    value_rescaling: bool = False
    noisy: bool = False
    noise_scale: Positive = 0.5
    mlp_units: Annotated[Count, Field(le=16_384)] = 128
    impala_width: Annotated[Count, Field(le=16)] = 1
    impala_pool: bool = False  # once more, before the dense layer

    @property
    def atom_count(self) -> int:
        return self.atoms or {"scalar": 1, "c51": 51, "qr": 32, "iqn": 8}[self.head]


class AlgorithmSettings(Section):
    gamma: Fraction = 0.995
    n_step: Annotated[Count, Field(le=100)] = 5
    double: bool = True
    loss: Annotated[
        str, built_in_or_factory("auto", "squared", "huber", "categorical", "quantile")
    ] = "auto"
    kwargs: dict[str, Any] = {}  # for a loss of the user's
    huber_delta: Positive = 1.0
    conservative: Annotated[Real, Field(ge=0)] = 0  # the weight of CQL's term
    action_gap: Annotated[Fraction, Field(lt=1)] = 0  # advantage learning's α
    munchausen: bool = False
    munchausen_alpha: Fraction = 0.9
    munchausen_tau: Positive = 0.03
    stop_at_exploration: bool = True  # an n-step return ends before an exploratory action


class ExplorationSettings(Section):
    rule: Annotated[str, built_in_or_factory("decay", "ladder", "boltzmann")] = "decay"
    kwargs: dict[str, Any] = {}  # for a rule of the user's
    epsilon_start: Fraction = 1.0
    epsilon_end: Fraction = 0.03
    decay_steps: Count = 30_000
    decay_after_steps: Whole = 0
    temperature_start: Positive = 1.0
    temperature_end: Positive = 0.02
    longest_repeat_steps: Annotated[Count, Field(le=100_000)] = 32  # of one random action
    ladder_base: Fraction = 0.4
    ladder_exponent: Positive = 7.0


class LearnerSettings(Section):
    device: Annotated[str, AnyCase] = "auto"
    precision: Annotated[Literal["auto", "fp32", "bf16"], AnyCase] = "auto"
    slices: Annotated[Count, Field(le=64)] = 1  # of a batch, each on a thread of its own
    threads: Annotated[Count, Field(le=1024)] = 1  # PyTorch's, for each slice
    batch_size: Annotated[Count, Field(le=65_536)] = 128
    batches_per_fetch: Annotated[Count, Field(le=1024)] = 1
    frame_cache: bool = False  # on the device
    cuda_graph: bool = False
    optimizer: Annotated[Literal["adam", "adamw", "rmsprop", "sgd"], AnyCase] = "adam"
    kwargs: dict[str, Any] = {}  # for PyTorch's optimiser
    schedule: Annotated[Literal["linear", "cosine", "exponential", "constant"], AnyCase] = "linear"
    learning_rate_warmup_updates: Whole = 0
    learning_rate: Positive = 1e-3
    learning_rate_end_share: Fraction = 0.1  # what finds a way to play is too coarse to refine it
    learning_rate_decay_updates: Count = 25_000
    warm_start: str | None = None  # a run, or a policy's file
    value_unit: Positive | None = None  # unset: from the warm-up's rewards
    adam_epsilon: Positive = 1e-5
    max_gradient_norm: Positive = 10.0
    target_sync_updates: Count = 50
    target_tau: Annotated[Fraction, Field(gt=0)] = 0.02  # an average plays far better than any one
    broadcast: Annotated[Literal["target", "online"], AnyCase] = "target"
    broadcast_updates: Count | None = None  # unset: `target_sync_updates`

    @property
    def broadcast_period(self) -> int:
        return self.broadcast_updates or self.target_sync_updates


class ReplaySettings(Section):
    dataset: str | None = None  # that replay holds from the start
    capacity: Count = 200_000
    warmup: Count = 2_000
    samples_per_insert: Positive = 16.0
    alpha: Fraction = 0.0
    beta: Fraction = 0.4
    beta_rise_updates: Whole = 0  # in which β rises to 1; 0: it stays


class EvalSettings(Section):
    every_steps: Count | None = None  # unset: as often as `cpu_share` allows
    cpu_share: Annotated[Fraction, Field(gt=0)] = 0.05
    episodes: Annotated[Count, Field(le=1_000_000)] = 10
    epsilon: Fraction = 0.0
    max_episode_steps: Count = 10_000
    confirming_steps: Whole = 0  # that weights which may be the best go on to play
    polish_share: Annotated[Real, Field(ge=0)] = 0  # of the steps to a score, to train on for
    envs: Annotated[Count, Field(le=4096)] = 10  # at most

    @property
    def instances(self) -> int:
        return min(self.envs, self.episodes)


class FleetSettings(Section):
    actors: Annotated[Whole, Field(le=4096)] = 1  # 0: learn from the data set alone
    shards: Annotated[Count, Field(le=1024)] = 1
    envs_per_actor: Annotated[Count, Field(le=4096)] = 1
    chunk_steps: Annotated[Count, Field(le=4096)] = 1  # per environment
    shared_inference: bool = False  # by the learner, for the actors on its machine
    silence_seconds: Seconds = 60.0
    max_restarts: Whole = 4  # of one role, in a row


class CheckpointSettings(Section):
    every_seconds: Seconds = 60.0
    keep: Annotated[Whole, Field(le=1000)] = 3  # 0: write none
    mirror: MirrorUrl | None = None


class MonitorSettings(Section):
    pictures: bool = True
    tensorboard: bool = False


class LimitSettings(Section):
    steps: Count | None = None
    updates: Count | None = None
    seconds: Seconds | None = None
    score: Real | None = None


class Settings(Section):
    runtime: Annotated[Literal["ray", "inline"], AnyCase] = "ray"
    based_on: str | None = None  # the preset that these came from
    seed: Whole = 0
    env: EnvSettings = EnvSettings()
    limits: LimitSettings = LimitSettings()
    network: NetworkSettings = NetworkSettings()
    algorithm: AlgorithmSettings = AlgorithmSettings()
    exploration: ExplorationSettings = ExplorationSettings()
    learner: LearnerSettings = LearnerSettings()
    replay: ReplaySettings = ReplaySettings()
    eval: EvalSettings = EvalSettings()
    fleet: FleetSettings = FleetSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()
    monitor: MonitorSettings = MonitorSettings()

    @property
    def is_offline(self) -> bool:
        return not self.fleet.actors

    @property
    def factories(self) -> dict[str, str]:
        """The settings, other than the environment, that name a user's code."""
        named = {
            "network.torso": self.network.torso,
            "algorithm.loss": self.algorithm.loss,
            "exploration.rule": self.exploration.rule,
        }
        return {key: name for key, name in named.items() if is_factory(name)}

    @property
    def horizon(self) -> float:
        """A return is at most this many times the largest reward."""
        gamma = self.algorithm.gamma
        return 1 / (1 - gamma) if gamma < 1 else self.eval.max_episode_steps
