"""Lays the user's choices over the recipe and the plan, and refuses what cannot work."""

from dataclasses import dataclass
from pathlib import Path

from qfleet.actors.environments import Task
from qfleet.actors.tasks import find_task
from qfleet.config.choices import Choices, flatten, read_toml, validate
from qfleet.config.hardware import Hardware
from qfleet.config.plan import plan
from qfleet.config.recipes import default_limits, recipe
from qfleet.core.errors import BadInputError
from qfleet.core.frames import FrameCodec
from qfleet.core.settings import Settings
from qfleet.core.spaces import Spaces
from qfleet.core.torsos import is_convolutional
from qfleet.learner.devices import choose_device, has_fast_bf16
from qfleet.replay_service.transitions import TRANSITION

_WORKER_BYTES = 250 * 2**20  # an actor's process with PyTorch loaded, at the least


@dataclass(frozen=True)
class Job:
    """All that a run is to do, with nothing left to choose."""

    settings: Settings
    task: Task
    hardware: Hardware


def resolve(target: str, overrides: Choices, hardware: Hardware | None = None) -> Job:
    hardware = hardware or Hardware.detect()
    is_file = target.lower().endswith(".toml")
    typed = (read_toml(Path(target)) if is_file else {"env.id": target}) | overrides
    asked = validate(typed)
    if not asked.env.id:
        raise BadInputError(f'{target!r} names no environment. Under [env], add id = "pong".')
    # None asks for the default: config.toml could not say otherwise, and it must repeat the run.
    values = flatten(asked.model_dump(exclude_none=True))
    given = {key: value for key, value in values.items() if key in typed}

    task = find_task(asked.env)
    defaults = recipe(task)
    if not asked.limits.model_dump(exclude_none=True):
        defaults |= default_limits(task)
    given |= _settle(asked, task)
    settings = validate(defaults | given)
    settings = validate(defaults | plan(settings, given, task.spaces, hardware) | given)
    _check(settings, task.spaces, hardware)
    return Job(settings, task, hardware)


def _settle(asked: Settings, task: Task) -> Choices:
    """What each `auto` comes to."""
    network = asked.network
    if network.torso == "auto":
        network = network.model_copy(update={"torso": "small" if task.spaces.image else "mlp"})
    device = choose_device(asked.learner.device)
    precision = asked.learner.precision
    if precision == "auto":  # a small network gains nothing from bf16, and loses digits
        precision = "bf16" if is_convolutional(network) and has_fast_bf16(device) else "fp32"
    return {
        "env.id": task.name,
        "network.torso": network.torso,
        "learner.device": device,
        "learner.precision": precision,
    }


def _check(settings: Settings, spaces: Spaces, hardware: Hardware) -> None:
    replay, fleet = settings.replay, settings.fleet
    if replay.warmup > replay.capacity:
        raise BadInputError(
            f"replay.warmup ({replay.warmup:,}) is larger than replay.capacity "
            f"({replay.capacity:,}).\nLower the warm-up, or raise the capacity."
        )
    if fleet.shards > replay.capacity:
        raise BadInputError(
            f"{fleet.shards} shards cannot share a replay.capacity of {replay.capacity}.\n"
            "Use fewer shards, or raise the capacity."
        )
    if is_convolutional(settings.network) and not spaces.image:
        raise BadInputError(
            f"The {settings.network.torso} torso needs images of 36×36 or more, and "
            f"{settings.env.id} gives the shape {spaces.shape}.\nSet network.torso to mlp or auto."
        )
    frame_bytes = 0 if FrameCodec(spaces).compresses else spaces.frame_bytes
    replay_bytes = replay.capacity * (TRANSITION.itemsize + frame_bytes)
    actor_bytes = fleet.actors * _WORKER_BYTES if settings.runtime == "ray" else 0
    if replay_bytes + actor_bytes > hardware.memory_bytes:
        raise BadInputError(
            f"Replay needs at least {replay_bytes / 2**30:,.1f} GiB and the actors "
            f"{actor_bytes / 2**30:,.1f} GiB, and there are {hardware.memory_bytes / 2**30:,.1f} "
            "GiB of memory.\nLower replay.capacity or --actors."
        )
