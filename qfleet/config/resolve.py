"""Lays the user's choices over the recipe and the plan."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from qfleet.actors.environments import Task
from qfleet.actors.tasks import find_task
from qfleet.config import warm_start
from qfleet.config.checks import check_network, check_settings
from qfleet.config.choices import Choices, flatten, read_toml, validate
from qfleet.config.hardware import Hardware
from qfleet.config.plan import default_torso, plan
from qfleet.config.recipes import recipe
from qfleet.core.board.heartbeat import STARTING_ALLOWANCE
from qfleet.core.errors import BadInputError
from qfleet.core.parcel import pack
from qfleet.core.settings import Settings
from qfleet.core.torsos import picture_kind
from qfleet.learner.devices import choose_device, has_fast_bf16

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

    def parcel(self, value: object) -> bytes:
        """For another process, with all the user's code that this job needs."""
        return pack(value, self.settings.factories.values(), self.task.traits.sources)


def read_target(target: str) -> Choices:
    return read_toml(Path(target)) if target.lower().endswith(".toml") else {"env.id": target}


def resolve(
    target: str, overrides: Choices, hardware: Hardware | None = None, *, has_weights: bool = False
) -> Job:
    """A resumed run `has_weights`, so it no longer needs the policy that it started from."""
    hardware = hardware or Hardware.detect()
    typed, start = read_target(target) | overrides, None
    if (where := validate(typed).learner.warm_start) and not has_weights:
        start = warm_start.read_start(where)
        typed = warm_start.laid_over(start, typed)
    asked = validate(typed)
    if not asked.env.id:
        raise BadInputError('No environment is named. In a file, under [env], add id = "pong".')
    # None asks for the default: config.toml could not say otherwise, and it must repeat the run.
    values = flatten(asked.model_dump(exclude_none=True))
    given = {key: value for key, value in values.items() if key in typed}

    task = _find_task(asked)
    defaults = recipe(task, asked, hardware)
    settled = _settle(asked, task, hardware)
    free = {key: settled[key] for key in _AUTO if given.get(key, "auto") == "auto"}
    given |= settled
    planned = plan(validate(defaults | given), given, task, hardware)
    settings = validate(defaults | planned | given)
    check_settings(settings, task.spaces, hardware)
    check_network(settings, task.spaces)
    if start:
        warm_start.check_start(start, settings, task.spaces)
    free |= {k: v for k, v in planned.items() if k not in given and k.startswith(_OF_THE_FLEET)}
    job = Job(settings, task, hardware, free, start.weights if start else None)
    if settings.factories and settings.runtime == "ray":
        job.parcel(None)  # to hear now if it cannot be sent
    return job


def _find_task(asked: Settings) -> Task:
    if asked.runtime == "inline":  # where a debugger reaches it, and no thread's timing matters
        return find_task(asked.env.model_copy(update={"threads": bool(asked.env.threads)}))
    return find_task(asked.env, STARTING_ALLOWANCE * asked.fleet.silence_seconds)


def with_actors(job: Job, actors: int) -> Job:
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
