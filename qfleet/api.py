"""The Python interface."""

import os
import shlex
import signal
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

from qfleet import starting
from qfleet.actors.arena import Arena
from qfleet.actors.tasks import find_task, names_code
from qfleet.config.choices import flatten, from_options, validate
from qfleet.core.errors import BadInputError
from qfleet.core.policy import Policy
from qfleet.core.policy_file import read_policy
from qfleet.core.seeds import stream
from qfleet.launch import Place, Run
from qfleet.run_files import find_policy

__all__ = ["Policy", "Run", "Scores", "evaluate", "load", "resume", "train"]

_now = time.monotonic  # `train` has an argument called time


def train(
    target: str | os.PathLike[str],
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
    settings: Mapping[str, Any] | None = None,
    quiet: bool = False,
) -> Run:
    """Train until the first limit is reached. The arguments are those of `qfleet train`.

    `settings` takes dotted keys, nested tables or both. Ctrl-C and SIGTERM first end the run with
    a checkpoint, and then take their usual course.

    Raises:
        BadInputError: before anything is started or written.
        RunFailedError: if a role keeps failing.
    """
    started_at = _now()
    if not isinstance(target, str | os.PathLike):
        raise BadInputError(f"The target must be a name or a .toml file, not {target!r:.80}.")
    options = from_options(
        steps=steps,
        updates=updates,
        time=time,
        score=score,
        actors=actors,
        shards=shards,
        device=device,
        seed=seed,
    )
    place = Place(None if run_dir is None else Path(run_dir), redis, monitor, address, nodes)
    choices = flatten(settings or {}) | options
    return _passing_on_signal(
        starting.train(os.fspath(target), choices, place, started_at, resume=resume, quiet=quiet)
    )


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
    quiet: bool = False,
) -> Run:
    """Go on with a run from its last checkpoint. `run` is its directory, or its mirror's URL.

    The arguments are those of `qfleet resume`, and the rest is as for `train`.
    """
    started_at = _now()
    limits = from_options(steps=steps, updates=updates, time=time, score=score)
    sizes = from_options(actors=actors, shards=shards, device=device)
    place = Place(None if run_dir is None else Path(run_dir), redis, monitor, address, nodes)
    choices = flatten(settings or {}) | limits | sizes
    return _passing_on_signal(
        starting.resume(
            os.fspath(run), choices, place, started_at, trust_code=trust_code, quiet=quiet
        )
    )


def _passing_on_signal(run: Run) -> Run:
    if run.signal:
        signal.raise_signal(run.signal)
    return run


def load(run: str | os.PathLike[str], *, latest: bool = False) -> Policy:
    """The best policy of a run, or its last. `run` is its directory, or a policy's file.

    It starts no Ray, needs no GPU, and runs none of the environment's code.
    """
    return read_policy(find_policy(Path(run), latest=latest))[0]


@dataclass(frozen=True)
class Scores:
    episodes: int
    return_mean: float
    return_std: float
    returns: list[float]
    cut_short: int  # how many episodes hit eval.max_episode_steps


def evaluate(
    run: str | os.PathLike[str],
    *,
    episodes: int | str = 30,
    seed: int | str = 0,
    latest: bool = False,
    trust_code: bool = False,
) -> Scores:
    """Play episodes that the run has never seen, under its own evaluation settings."""
    asked = validate({"eval.episodes": episodes, "seed": seed})
    policy, card = read_policy(find_policy(Path(run), latest=latest))
    if names_code(card.env.id) and not trust_code:
        command = ["qfleet", "eval", os.fspath(run), *["--latest"] * latest, "--trust-code"]
        raise BadInputError(
            f"This run names code to import: {card.env.id!r}. If you trust it, run\n"
            f"  {shlex.join(command)}\nor pass trust_code=True in Python."
        )
    task = find_task(card.env)
    if task.spaces != card.spaces:
        raise BadInputError(
            f"{task.name} has changed since this policy was trained.\n"
            f"Then: {card.spaces}\nNow: {task.spaces}"
        )
    protocol = card.eval.model_copy(update={"episodes": asked.eval.episodes})
    with closing(Arena(task, protocol)) as arena:
        played = arena.play(policy, protocol.episodes, stream(asked.seed, "fresh episodes"))
    assert played is not None
    returns = [episode.score for episode in played]
    cut_short = sum(episode.cut_short for episode in played)
    return Scores(len(returns), fmean(returns), pstdev(returns), returns, cut_short)
