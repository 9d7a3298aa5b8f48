"""Lays the user's choices over the recipe and the plan."""

from dataclasses import dataclass, field, replace
from typing import Any

from qfleet.actors.environments import Task
from qfleet.actors.tasks import find_task
from qfleet.config import logged, warm_start
from qfleet.config.checks import check_algorithm, check_network, check_settings
from qfleet.config.choices import Choices, flatten, validate
from qfleet.config.hardware import Hardware
from qfleet.config.plan import default_torso, plan
from qfleet.config.recipes import default_loss, recipe
from qfleet.config.targets import typed_choices
from qfleet.config.trials import try_loss, try_rule
from qfleet.core.board.heartbeat import STARTING_ALLOWANCE
from qfleet.core.errors import BadInputError
from qfleet.core.parcel import pack
from qfleet.core.settings import Settings
from qfleet.core.spaces import Spaces
from qfleet.core.torsos import picture_kind
from qfleet.datasets import open_source
from qfleet.datasets.source import Source
from qfleet.learner.devices import choose_device, has_fast_bf16
from qfleet.replay_service.segments import Segment
from qfleet.storage.manifest import Manifest

_AUTO = ("learner.device", "learner.precision")
_OF_THE_FLEET = ("learner.", "fleet.")


@dataclass(frozen=True)
class Job:
    """All that a run is to do, with nothing left to choose."""

    settings: Settings
    task: Task
    hardware: Hardware
    planned: Choices  # the settings that follow from the hardware, and that a resume plans anew
    first_weights: bytes | None = field(default=None, repr=False)  # of a warm start
    data: tuple[Segment, ...] = field(default=(), repr=False)  # that replay starts with

    def __getstate__(self) -> dict[str, Any]:
        """Only shards need the data, and they are sent it piece by piece."""
        return vars(self) | {"data": ()}

    def parcel(self, value: object) -> bytes:
        """For another process, with all the user's code that this job needs."""
        return pack(value, self.settings.factories.values(), self.task.traits.sources)


def resolve(
    target: str | None,
    overrides: Choices,
    hardware: Hardware | None = None,
    *,
    checkpointed: Manifest | None = None,
) -> Job:
    """A run that is `checkpointed` no longer needs the policy or the data that it started from."""
    hardware = hardware or Hardware.detect()
    typed, start, source = typed_choices(target, overrides), None, None
    if (where := validate(typed).learner.warm_start) and not checkpointed:
        start = warm_start.read_start(where)
        typed = warm_start.laid_over(start, typed)
    if (where := validate(typed).replay.dataset) and not checkpointed:
        source = open_source(where)
        typed = {"fleet.actors": 0} | source.choices | typed | {"replay.dataset": str(source.path)}
    asked = validate(typed)
    # None asks for the default: config.toml could not say otherwise, and it must repeat the run.
    values = flatten(asked.model_dump(exclude_none=True))
    given = {key: value for key, value in values.items() if key in typed}

    task = _find_task(asked, source, checkpointed.spaces if checkpointed else None)
    settled = _settle(asked, task, hardware)
    defaults = recipe(task, asked, hardware, settled["learner.device"])
    count = source.count if source else checkpointed.transitions if checkpointed else 1
    if asked.replay.dataset or asked.is_offline:
        defaults = logged.with_data(defaults, count, asked)
    free = {key: settled[key] for key in _AUTO if given.get(key, "auto") == "auto"}
    given |= settled
    unplanned = validate(defaults | given)
    check_algorithm(unplanned)
    check_network(unplanned, task)
    planned = plan(unplanned, given, task, hardware, may_slice=_try_plugins(unplanned, task))
    settings = validate(defaults | planned | given)
    check_settings(settings, task.spaces, hardware)
    if settings.is_offline:
        logged.check_offline(settings)
    if source or settings.is_offline:
        logged.check_room(settings, count)
    data = logged.read_data(source, task.spaces, settings) if source else ()
    if start:
        warm_start.check_start(start, settings, task.spaces)
    free |= {k: v for k, v in planned.items() if k not in given and k.startswith(_OF_THE_FLEET)}
    job = Job(settings, task, hardware, free, start.weights if start else None, data)
    if settings.factories and settings.runtime == "ray":
        job.parcel(None)  # to hear now if it cannot be sent
    return job


def _try_plugins(settings: Settings, task: Task) -> bool:
    """Whether a batch may be worked on in slices."""
    own = settings.factories
    if "exploration.rule" in own:
        try_rule(settings, task.spaces)
    is_separable = "algorithm.loss" not in own or try_loss(settings, task.spaces)
    if settings.learner.slices > 1 and not is_separable:
        raise BadInputError(
            f"{settings.algorithm.loss} has state, or needs a batch whole.\n"
            "Set learner.slices to 1, or leave it out."
        )
    return is_separable and "network.torso" not in own


def _find_task(asked: Settings, source: Source | None, spaces: Spaces | None) -> Task:
    if not asked.env.id:
        if asked.is_offline and (spaces := source.own_spaces() if source else spaces):
            return logged.NoSimulator(spaces)
        raise BadInputError(
            'No environment is named. Give a TARGET or, in a file, id = "pong" under [env].'
        )
    if asked.runtime == "inline":  # where a debugger reaches it, and no thread's timing matters
        return find_task(asked.env.model_copy(update={"threads": bool(asked.env.threads)}))
    return find_task(asked.env, STARTING_ALLOWANCE * asked.fleet.silence_seconds)


def with_actors(job: Job, actors: int) -> Job:
    if job.settings.is_offline or not actors:
        raise BadInputError(
            "To go from no actors to some, or back, stop the run and resume it with --actors."
        )
    fleet = job.settings.fleet.model_copy(
        update={"actors": validate({"fleet.actors": actors}).fleet.actors}
    )
    settings = job.settings.model_copy(update={"fleet": fleet})
    check_settings(settings, job.task.spaces, job.hardware)
    planned = {key: value for key, value in job.planned.items() if key != "fleet.actors"}
    return replace(job, settings=settings, planned=planned)


def _settle(asked: Settings, task: Task, hardware: Hardware) -> Choices:
    """What each `auto` comes to."""
    network = asked.network
    if network.torso == "auto":
        network = network.model_copy(update={"torso": default_torso(task.spaces)})
    if hardware.nodes:
        device = _cluster_device(asked, hardware)
        on_gpu = any(node.gpus for node in hardware.nodes)
        fast_bf16 = hardware.learner_has_bf16 and on_gpu == (device == "cuda")
    else:
        device = choose_device(asked.learner.device)
        fast_bf16 = has_fast_bf16(device)
    precision = asked.learner.precision
    if precision == "auto":  # a small network gains nothing from bf16, and loses digits
        precision = "bf16" if picture_kind(network) == "image" and fast_bf16 else "fp32"
    return {
        "env.id": task.name,
        "network.torso": network.torso,
        "algorithm.loss": default_loss(task, asked)
        if asked.algorithm.loss == "auto"
        else asked.algorithm.loss,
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
