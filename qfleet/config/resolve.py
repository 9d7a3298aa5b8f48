"""Lays the user's choices over the recipe and the plan, and refuses what cannot work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from qfleet.actors.environments import Task
from qfleet.actors.tasks import find_task
from qfleet.config.choices import Choices, flatten, read_toml, validate
from qfleet.config.hardware import Hardware
from qfleet.config.plan import plan
from qfleet.config.recipes import default_limits, recipe
from qfleet.core.errors import BadInputError, RunFailedError
from qfleet.core.frames import FrameCodec
from qfleet.core.settings import Settings
from qfleet.core.spaces import Spaces
from qfleet.core.torsos import is_convolutional
from qfleet.learner.devices import choose_device, has_fast_bf16
from qfleet.replay_service.shard import ShardStatus
from qfleet.replay_service.transitions import TRANSITION

_WORKER_BYTES = 250 * 2**20  # an actor's process with PyTorch loaded, at the least
_REPLAY_SHARE_OF_MEMORY = 0.8
_AUTO = ("learner.device", "learner.precision")
_OF_THE_FLEET = ("learner.", "fleet.")


@dataclass(frozen=True)
class Job:
    """All that a run is to do, with nothing left to choose."""

    settings: Settings
    task: Task
    hardware: Hardware
    planned: Choices  # the settings that follow from the hardware, and that a resume plans anew


def read_target(target: str) -> Choices:
    return read_toml(Path(target)) if target.lower().endswith(".toml") else {"env.id": target}


def resolve(target: str, overrides: Choices, hardware: Hardware | None = None) -> Job:
    hardware = hardware or Hardware.detect()
    typed = read_target(target) | overrides
    asked = validate(typed)
    if not asked.env.id:
        raise BadInputError('No environment is named. In a file, under [env], add id = "pong".')
    # None asks for the default: config.toml could not say otherwise, and it must repeat the run.
    values = flatten(asked.model_dump(exclude_none=True))
    given = {key: value for key, value in values.items() if key in typed}

    task = find_task(asked.env)
    defaults = recipe(task)
    if not asked.limits.model_dump(exclude_none=True):
        defaults |= default_limits(task)
    settled = _settle(asked, task, hardware)
    free = {key: settled[key] for key in _AUTO if given.get(key, "auto") == "auto"}
    given |= settled
    planned = plan(validate(defaults | given), given, task.spaces, hardware)
    settings = validate(defaults | planned | given)
    _check(settings, task.spaces, hardware)
    free |= {k: v for k, v in planned.items() if k not in given and k.startswith(_OF_THE_FLEET)}
    return Job(settings, task, hardware, free)


def with_actors(job: Job, actors: int) -> Job:
    fleet = job.settings.fleet.model_copy(
        update={"actors": validate({"fleet.actors": actors}).fleet.actors}
    )
    settings = job.settings.model_copy(update={"fleet": fleet})
    _check(settings, job.task.spaces, job.hardware)
    planned = {key: value for key, value in job.planned.items() if key != "fleet.actors"}
    return replace(job, settings=settings, planned=planned)


def check_replay_fits(job: Job, shards: Sequence[ShardStatus]) -> None:
    """For a live run: how well frames compress is known only once there are some."""
    replay = job.settings.replay
    if (held := sum(shard.transitions for shard in shards)) < replay.warmup:
        return
    each = sum(shard.bytes for shard in shards) / held
    needed = each * min(replay.capacity, job.settings.limits.steps or replay.capacity)
    room = job.hardware.replay_bytes(len(shards)) * _REPLAY_SHARE_OF_MEMORY
    if needed > room:
        raise RunFailedError(
            f"At {each:,.0f} bytes a transition, replay would grow to {needed / 2**30:,.1f} "
            f"GiB, and there is room for {room / 2**30:,.1f}.\n"
            f"Lower replay.capacity to {int(0.9 * room / each):,} or less."
        )


def _settle(asked: Settings, task: Task, hardware: Hardware) -> Choices:
    """What each `auto` comes to."""
    network = asked.network
    if network.torso == "auto":
        network = network.model_copy(update={"torso": "small" if task.spaces.image else "mlp"})
    if hardware.nodes:
        device = _cluster_device(asked, hardware)
        on_gpu = any(node.gpus for node in hardware.nodes)
        fast_bf16 = hardware.learner_has_bf16 and on_gpu == (device == "cuda")
    else:
        device = choose_device(asked.learner.device)
        fast_bf16 = has_fast_bf16(device)
    precision = asked.learner.precision
    if precision == "auto":  # a small network gains nothing from bf16, and loses digits
        precision = "bf16" if is_convolutional(network) and fast_bf16 else "fp32"
    return {
        "env.id": task.name,
        "network.torso": network.torso,
        "learner.device": device,
        "learner.precision": precision,
    }


def _cluster_device(asked: Settings, hardware: Hardware) -> str:
    device, gpus = asked.learner.device, sum(node.gpus for node in hardware.nodes)
    if asked.runtime == "inline":
        raise BadInputError("The inline runtime is one process.\nLeave out --address, or use ray.")
    if device not in ("auto", "cpu", "cuda"):
        raise BadInputError("On a cluster --device is auto, cpu or cuda: Ray picks the GPU.")
    if device == "cuda" and not gpus:
        raise BadInputError(
            f"None of the cluster's {len(hardware.nodes)} nodes has a free GPU.\n"
            "Add a node that has one, wait for the run that has it, or use --device cpu."
        )
    return "cuda" if gpus and device != "cpu" else "cpu"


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
    if replay_bytes > (room := hardware.replay_bytes(fleet.shards)) and hardware.nodes:
        raise BadInputError(
            f"Replay needs at least {replay_bytes / 2**30:,.1f} GiB, and its shards' nodes may "
            f"have only {room / 2**30:,.1f}.\nLower replay.capacity, or raise --shards."
        )
    if replay_bytes + actor_bytes > hardware.memory_bytes:
        raise BadInputError(
            f"Replay needs at least {replay_bytes / 2**30:,.1f} GiB and the actors "
            f"{actor_bytes / 2**30:,.1f} GiB, and there are {hardware.memory_bytes / 2**30:,.1f} "
            "GiB of memory.\nLower replay.capacity or --actors."
        )
