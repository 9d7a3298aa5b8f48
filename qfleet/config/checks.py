"""Refuses settings that cannot work together, or on this hardware."""

from collections.abc import Iterator, Sequence

import torch

from qfleet.actors.environments import Task
from qfleet.config.hardware import Hardware
from qfleet.config.instances import Instances
from qfleet.core.errors import BadInputError, RunFailedError
from qfleet.core.factories import is_factory, users_code
from qfleet.core.frames import FrameCodec
from qfleet.core.policy import Policy
from qfleet.core.settings import Settings
from qfleet.core.spaces import Spaces
from qfleet.core.torsos import picture_kind
from qfleet.learner.frame_cache import can_cache
from qfleet.learner.graphs import can_record
from qfleet.learner.losses import OF_HEAD
from qfleet.learner.optimizers import build_optimizer
from qfleet.replay_service.shard import ShardStatus
from qfleet.replay_service.transitions import TRANSITION

_WORKER_BYTES = 250 * 2**20  # an actor's process with PyTorch loaded, at the least
_REPLAY_SHARE_OF_MEMORY = 0.8


def check_settings(settings: Settings, spaces: Spaces, hardware: Hardware) -> None:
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
    _check_instances(settings)
    _check_device_path(settings, spaces)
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


def _check_device_path(settings: Settings, spaces: Spaces) -> None:
    if settings.learner.frame_cache and not can_cache(spaces):
        raise BadInputError(
            "learner.frame_cache is for observations that are one array of 1 KiB or more, with no "
            f"mask, and these are {spaces}.\nLeave it out."
        )
    if settings.learner.cuda_graph and not can_record(settings):
        raise BadInputError(
            "learner.cuda_graph needs a built-in torso and loss, and adam or adamw with no "
            "learner.kwargs.\nSet it to false."
        )
    if settings.fleet.shared_inference and settings.runtime == "inline":
        raise BadInputError(
            "fleet.shared_inference runs on a thread, which would make an inline run unrepeatable."
            "\nSet it to false."
        )


def _check_instances(settings: Settings) -> None:
    instances, fleet, cap = Instances(settings), settings.fleet, settings.env.max_instances
    if cap and instances.total > cap:
        raise BadInputError(
            f"env.max_instances is {cap}, and the run would open {instances.total}: {fleet.actors} "
            f"× {fleet.envs_per_actor} for actors, {instances.camera} for the evaluator and "
            f"{settings.monitor.pictures:d} for pictures.\n"
            "Lower --actors, fleet.envs_per_actor or eval.envs, or leave them to qfleet."
        )
    if instances.take_turns and (settings.limits.score is not None or settings.eval.instances > 1):
        raise BadInputError(
            "With env.max_instances at 1, one instance evaluates, and only once training has ended."
            "\nLeave out --score and eval.envs, or allow two instances."
        )


def check_algorithm(settings: Settings) -> None:
    if problem := next(_senseless(settings), None):
        raise BadInputError(problem)
    if settings.learner.kwargs:
        with users_code(f"The optimiser {settings.learner.optimizer} refuses learner.kwargs"):
            build_optimizer(settings.learner, [torch.zeros(1, requires_grad=True)])


def _senseless(settings: Settings) -> Iterator[str]:
    network, algorithm, learner = settings.network, settings.algorithm, settings.learner
    for section, name in (
        ("network", network.torso),
        ("algorithm", algorithm.loss),
        ("exploration", settings.exploration.rule),
    ):
        if getattr(settings, section).kwargs and not is_factory(name):
            yield f"{section}.kwargs are for code of your own, and {name} is built in."
    if not is_factory(algorithm.loss) and algorithm.loss not in OF_HEAD[network.head]:
        yield (
            f"The {algorithm.loss} loss cannot train a {network.head} head.\n"
            f"Set algorithm.loss to {' or '.join(OF_HEAD[network.head])}, or to auto."
        )
    if algorithm.munchausen and algorithm.double:
        yield (
            "A Munchausen target averages over the next actions, so double Q-learning has none to "
            "choose.\nSet algorithm.double to false."
        )
    if algorithm.action_gap and (network.head != "scalar" or algorithm.munchausen):
        yield (
            "algorithm.action_gap is for a scalar head without Munchausen targets, which widen the "
            "gap themselves.\nSet it to 0."
        )
    if network.atoms and network.head == "scalar":
        yield "network.atoms is for a distribution.\nSet network.head to c51, qr or iqn."
    ends = [end for end in (network.v_min, network.v_max) if end is not None]
    if ends and network.head != "c51":
        yield f"network.v_min and network.v_max are for c51. A {network.head} head has no support."
    if ends and not (len(ends) == 2 and ends[0] < ends[1]):
        yield "Give both network.v_min and a higher network.v_max, or leave both to the task."
    if learner.schedule == "exponential" and not learner.learning_rate_end_share:
        yield "An exponential schedule never reaches 0.\nRaise learner.learning_rate_end_share."
    if learner.broadcast_updates and learner.broadcast == "target" and learner.target_tau == 1:
        yield (
            "The target network changes only at a sync, so learner.broadcast_updates has no use.\n"
            "Set learner.broadcast to online, or leave it out."
        )


def check_network(settings: Settings, task: Task) -> None:
    network, spaces = settings.network, task.spaces
    if network.shared_advantages and not (task.traits.controls or settings.learner.warm_start):
        raise BadInputError(
            "network.shared_advantages needs to know which controls an action presses, and only "
            "Atari games say.\nSet it to false."
        )
    kind = picture_kind(network)
    if kind and not (spaces.has(kind) or spaces.has("image")):
        wanted = "images of 36×36" if kind == "image" else "grids of 5×5"
        raise BadInputError(
            f"The {network.torso} torso needs {wanted} or more, and {settings.env.id} has "
            f"{spaces}.\nSet network.torso to mlp or auto."
        )
    if is_factory(network.torso):
        torso, learner = Policy(spaces, network).network.torso, settings.learner  # its trial
        if list(torso.buffers()) and (learner.precision == "bf16" or learner.slices > 1):
            raise BadInputError(
                f"{network.torso} keeps running statistics, which need one exact copy of it.\n"
                "Set learner.precision to fp32 and learner.slices to 1."
            )


def check_replay_fits(
    settings: Settings, hardware: Hardware, shards: Sequence[ShardStatus]
) -> None:
    """For a live run: how well frames compress is known only once there are some."""
    replay = settings.replay
    if (held := sum(shard.transitions for shard in shards)) < replay.warmup:
        return
    each = sum(shard.bytes for shard in shards) / held
    needed = each * min(replay.capacity, settings.limits.steps or replay.capacity)
    room = hardware.replay_bytes(len(shards)) * _REPLAY_SHARE_OF_MEMORY
    if needed > room:
        raise RunFailedError(
            f"At {each:,.0f} bytes a transition, replay would grow to {needed / 2**30:,.1f} "
            f"GiB, and there is room for {room / 2**30:,.1f}.\n"
            f"Lower replay.capacity to {int(0.9 * room / each):,} or less."
        )
