"""Defaults that learn, chosen by an environment's spaces and cost, and never by its name."""

import math

from qfleet.actors.atari import AtariTask
from qfleet.actors.camera import has_pictures
from qfleet.actors.environments import Task, Traits
from qfleet.actors.gym_task import GymTask
from qfleet.config.choices import Choices
from qfleet.config.hardware import Hardware
from qfleet.config.plan import WAITING_ENVS
from qfleet.core.settings import LimitSettings, Settings
from qfleet.learner.losses import OF_HEAD

# Each is laid over the defaults in `Settings`, which are patient. What a network learns of one
# vector holds for those near it, so there the values may move fast.
_VECTORS: Choices = {
    "exploration.decay_steps": 8_000,
    "exploration.epsilon_end": 0.01,
    "learner.learning_rate": 3e-3,
    "learner.learning_rate_end_share": 0.05,
    "learner.learning_rate_decay_updates": 10_000,
    "learner.target_tau": 0.12,
    "learner.target_sync_updates": 16,
    "replay.warmup": 1_024,
    "replay.samples_per_insert": 8,
}
# On a CPU a fresh step costs little more than a picture that is replayed, so these ratios are low.
_GRIDS: Choices = {
    "limits.steps": 2_000_000,
    "algorithm.gamma": 0.99,
    "exploration.epsilon_end": 0.01,
    "exploration.decay_steps": 100_000,
    "exploration.longest_repeat_steps": 1,
    "algorithm.n_step": 3,
    "replay.alpha": 0.5,
    "learner.learning_rate_decay_updates": 50_000,
    "replay.capacity": 400_000,
    "replay.warmup": 5_000,
    "replay.samples_per_insert": 4,
}
_IMAGES: Choices = {
    "limits.steps": 2_500_000,
    "algorithm.gamma": 0.99,
    "algorithm.double": False,
    "algorithm.stop_at_exploration": False,
    "exploration.decay_steps": 50_000,
    "exploration.epsilon_end": 0.01,
    "exploration.longest_repeat_steps": 16,
    "learner.learning_rate": 7e-4,
    "learner.learning_rate_end_share": 0.2,
    "learner.learning_rate_decay_updates": 16_000,
    "learner.target_tau": 0.03,
    "learner.target_sync_updates": 100,
    "replay.capacity": 400_000,
    "replay.warmup": 10_000,
    "replay.samples_per_insert": 3,
    "replay.alpha": 0.5,
}
# There replay is nearly free, and hundreds of environments fill a warm-up in seconds.
_IMAGES_ON_A_GPU: Choices = {
    "limits.steps": 10_000_000,
    "exploration.decay_steps": 200_000,
    "learner.batch_size": 512,
    "learner.learning_rate_decay_updates": 40_000,
    "replay.capacity": 1_000_000,
    "replay.warmup": 64_000,
    "replay.samples_per_insert": 8,
}
_ATARI: Choices = {
    "env.clip_rewards": True,
    "learner.value_unit": 1,
    "eval.epsilon": 0.001,  # Rainbow's: at 0, a policy that never presses FIRE would just wait
}
_WARM: Choices = {"exploration.epsilon_start": 0.1}

_VECTOR_STEPS = 500_000
# A shorter run would end before the GPU's recipe had got going.
_LEAST_FOR_A_GPU = {"steps": 500_000, "updates": 8_000, "seconds": 60}
_POLISH_SHARE = 2  # a registered threshold is a pass mark, and far from the best that is to be had
_ACTION_GAP = 0.7  # for Atari alone: it keeps the best action's value, but lowers the others'
_QUANTILE_DELTA = 0.05  # a wider one draws the quantiles in towards the mean
_CONFIRMING_STEPS = 20_000  # about a second's play
_SLOW_RUN_SECONDS, _LEAST_STEPS = 3600, 10_000
_MOST_RATIO_GAIN = 4
_BRISK_STEPS_PER_SECOND = 2000
_SHARE_OF_MEMORY = 0.4  # for replay, and as much again for simulators
_MANY_INSTANCES = 1000
_INSTANCES_PER_EVALUATOR_INSTANCE = 4


def recipe(task: Task, asked: Settings, hardware: Hardware, device: str) -> Choices:
    spaces, traits = task.spaces, task.traits
    cap = asked.env.max_instances or _instances_that_fit(traits, hardware)
    choices: Choices = {"limits.steps": _VECTOR_STEPS, "limits.score": traits.solved_score}
    choices |= _of_the_spaces(task, asked, device)
    choices |= _of_the_environment(task, asked, cap) | (_WARM if asked.learner.warm_start else {})
    choices |= _of_the_algorithm(task, asked)
    usual = _Usual(choices)
    if (pace := _steps_per_second(traits, cap, hardware)) < math.inf:
        choices |= _for_a_slow_task(pace, usual)
    elif not (spaces.has("image") or asked.eval.every_steps or asked.runtime == "inline"):
        choices["eval.confirming_steps"] = _CONFIRMING_STEPS
    if traits.frame_bytes:
        fitting = _SHARE_OF_MEMORY * hardware.replay_bytes(1) / traits.frame_bytes
        choices["replay.capacity"] = min(usual["replay.capacity"], _round_down(fitting))
    if asked.limits != LimitSettings():
        return {key: value for key, value in choices.items() if not key.startswith("limits.")}
    return choices | (
        {} if choices["limits.score"] is None else {"eval.polish_share": _POLISH_SHARE}
    )


def default_loss(task: Task, asked: Settings) -> str:
    """Huber's loss is biased where rewards are large and random, which clipped ones never are."""
    head = asked.network.head
    return "huber" if head == "scalar" and isinstance(task, AtariTask) else OF_HEAD[head][0]


def _of_the_spaces(task: Task, asked: Settings, device: str) -> Choices:
    spaces, traits = task.spaces, task.traits
    steps_are_cheap = not (asked.is_offline or traits.cpu_seconds or traits.waiting_seconds)
    if spaces.has("image"):
        suits_a_gpu = device.startswith("cuda") and steps_are_cheap and _is_long(asked)
        return _IMAGES | (_IMAGES_ON_A_GPU if suits_a_gpu else {})
    if spaces.has("grid"):
        return _GRIDS
    return _VECTORS if steps_are_cheap and not spaces.has("categories") else {}


def _is_long(asked: Settings) -> bool:
    return all(
        (getattr(asked.limits, unit) or math.inf) >= least
        for unit, least in _LEAST_FOR_A_GPU.items()
    )


def _of_the_algorithm(task: Task, asked: Settings) -> Choices:
    choices: Choices = {}
    if asked.network.noisy:  # the noise explores
        choices |= {"exploration.epsilon_start": 0, "exploration.epsilon_end": 0}
    if asked.algorithm.munchausen:
        choices["algorithm.double"] = False
    elif isinstance(task, AtariTask) and asked.algorithm.loss in ("auto", *OF_HEAD["scalar"]):
        choices["algorithm.action_gap"] = _ACTION_GAP * (asked.network.head == "scalar")
    if task.traits.controls and asked.network.head == "scalar" and asked.network.dueling:
        choices["network.shared_advantages"] = True
    if asked.network.head in ("qr", "iqn") and not isinstance(task, AtariTask):
        choices["algorithm.huber_delta"] = _QUANTILE_DELTA
    return choices


class _Usual(dict[str, float]):
    """These choices, and else the defaults."""

    def __missing__(self, key: str) -> float:
        section, name = key.split(".")
        return float(getattr(getattr(Settings(), section), name))


def _instances_that_fit(traits: Traits, hardware: Hardware) -> int | None:
    """Where the programs that they start would otherwise fill the memory."""
    fitting = _SHARE_OF_MEMORY * hardware.memory_bytes / (traits.process_bytes or 1)
    return _round_down(fitting) if fitting < _MANY_INSTANCES else None


def _of_the_environment(task: Task, asked: Settings, cap: int | None) -> Choices:
    choices: Choices = {"env.max_instances": cap}
    if isinstance(task, AtariTask):
        choices |= _ATARI
        choices["env.sticky_actions"] = task.rules.sticky_actions
        choices["env.life_ends_return"] = task.rules.life_ends_return
    if isinstance(task, GymTask):
        choices["env.threads"] = task.threads
    if task.traits.max_episode_steps:
        choices["eval.max_episode_steps"] = task.traits.max_episode_steps
    if cap:
        share = max(cap // _INSTANCES_PER_EVALUATOR_INSTANCE, 1)
        choices["eval.envs"] = min(share, asked.eval.envs)
    if cap == 1:  # nothing is evaluated before the end
        choices["limits.score"] = None
    return choices | {"monitor.pictures": has_pictures(task) and not cap}


def _steps_per_second(traits: Traits, cap: int | None, hardware: Hardware) -> float:
    """What the environment's own cost allows. Infinite where that is not the limit."""
    if not (seconds := traits.cpu_seconds + traits.waiting_seconds):
        return math.inf
    at_once = min(cap or WAITING_ENVS, WAITING_ENVS)
    return min(at_once / seconds, hardware.cores / (traits.cpu_seconds or 1e-9))


def _for_a_slow_task(pace: float, usual: _Usual) -> Choices:
    """Steps are dear, so each is replayed more, and the schedules fit an hour's worth."""
    steps = min(max(_round_down(pace * _SLOW_RUN_SECONDS), _LEAST_STEPS), usual["limits.steps"])
    gain = min(max(_BRISK_STEPS_PER_SECOND // pace, 1), _MOST_RATIO_GAIN)
    shorter = min(steps / _VECTOR_STEPS, 1)
    return {
        "limits.steps": steps,
        "replay.samples_per_insert": usual["replay.samples_per_insert"] * gain,
        "replay.warmup": min(usual["replay.warmup"], steps // 20),
        "exploration.decay_steps": int(usual["exploration.decay_steps"] * shorter / gain),
    }


def _round_down(count: float) -> int:
    """To one digit, so that a measure's noise seldom changes it."""
    unit: int = 10 ** int(math.log10(max(count, 1)))
    return max(int(count // unit * unit), 2)
