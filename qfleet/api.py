"""Training from Python."""

import os
import signal
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
import torch

from qfleet import starting
from qfleet.callback import CallbackFunction
from qfleet.config.choices import Choices, flatten, from_options
from qfleet.core.errors import BadInputError
from qfleet.core.factories import Factory, name_of
from qfleet.launch import Caller, Place, Run

_now = time.monotonic  # `train` has an argument called time


def train(
    target: str | os.PathLike[str] | Factory | None = None,
    *,
    steps: int | float | str | None = None,
    updates: int | float | str | None = None,
    time: float | str | None = None,
    score: float | None = None,
    actors: int | None = None,
    shards: int | None = None,
    device: str | None = None,
    address: str | None = None,
    nodes: int = 1,
    redis: str | None = None,
    monitor: str | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    resume: bool = False,
    seed: int | None = None,
    preset: str | None = None,
    dataset: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    callback: CallbackFunction | None = None,
    quiet: bool = False,
) -> Run:
    """Train until the first limit is reached. The arguments are those of `qfleet train`.

    `target` may also be any callable that makes an environment. `settings` takes dotted keys,
    nested tables or both. `callback` gets a Summary every 2 s and at the end, and stops the run by
    returning True. Ctrl-C, SIGTERM and an error in the callback first end the run with a
    checkpoint, and then take their usual course.

    Raises:
        BadInputError: before anything is started or written.
        RunFailedError: if a role keeps failing.
    """
    caller = _caller(quiet, callback)
    if not isinstance(name := _as_text(target), str | None):
        raise BadInputError(
            f"The target is a name, a .toml file or a callable, not {target!r:.80}."
        )
    options = from_options(
        steps=steps,
        updates=updates,
        time=time,
        score=score,
        actors=actors,
        shards=shards,
        device=device,
        seed=seed,
        preset=preset,
        dataset=_as_text(dataset),
    )
    place = Place(None if run_dir is None else Path(run_dir), redis, monitor, address, nodes)
    choices = _choices(settings) | options
    return _passing_on_signal(starting.train(name, choices, place, caller, resume=resume))


def resume(
    run: str | os.PathLike[str],
    *,
    steps: int | float | str | None = None,
    updates: int | float | str | None = None,
    time: float | str | None = None,
    score: float | None = None,
    actors: int | None = None,
    shards: int | None = None,
    device: str | None = None,
    address: str | None = None,
    nodes: int = 1,
    redis: str | None = None,
    monitor: str | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    trust_code: bool = False,
    callback: CallbackFunction | None = None,
    quiet: bool = False,
) -> Run:
    """Go on with a run from its last checkpoint. `run` is its directory, or its mirror's URL.

    The arguments are those of `qfleet resume`, and the rest is as for `train`.
    """
    caller = _caller(quiet, callback)
    limits = from_options(steps=steps, updates=updates, time=time, score=score)
    sizes = from_options(actors=actors, shards=shards, device=device)
    place = Place(None if run_dir is None else Path(run_dir), redis, monitor, address, nodes)
    choices = _choices(settings) | limits | sizes
    return _passing_on_signal(
        starting.resume(os.fspath(run), choices, place, caller, trust_code=trust_code)
    )


def _passing_on_signal(run: Run) -> Run:
    if run.signal:
        signal.raise_signal(run.signal)
    return run


def _choices(settings: Mapping[str, Any] | None) -> Choices:
    """Settings are stored as text, so callables and paths get their names."""
    if not isinstance(settings, Mapping | None):
        raise BadInputError(
            f'settings is a dictionary, such as {{"seed": 1}}, not {settings!r:.80}.'
        )
    return {
        key: value if ".kwargs." in key else _as_text(value)
        for key, value in flatten(settings or {}).items()
    }


def _as_text(value: Any) -> Any:
    if isinstance(value, gymnasium.Env | gymnasium.vector.VectorEnv | torch.nn.Module):
        raise BadInputError(
            f"Each process needs its own {type(value).__name__}, and this is one instance.\n"
            "Pass a function or a class that makes a new one each time."
        )
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return name_of(value) if callable(value) else value


def _caller(quiet: bool, callback: CallbackFunction | None) -> Caller:
    if not (callback is None or callable(callback)):
        raise BadInputError(f"callback is one function of a Summary, not {callback!r:.80}.")
    return Caller(_now(), quiet, callback)
