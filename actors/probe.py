"""Plays an environment for a moment: to read its spaces, time it, and find its faults early."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
from gymnasium.envs.registration import EnvSpec

from qfleet.actors.environments import Traits
from qfleet.actors.exploration import epsilon_greedy, indifferent
from qfleet.actors.gym_instance import OLD_API, Instance, Reading, first_of, gives_masks
from qfleet.actors.gym_spaces import check_bounds, read_actions, read_parts
from qfleet.actors.gym_task import GymTask, Maker
from qfleet.actors.gym_vectors import InTurn
from qfleet.core.collector import paused
from qfleet.core.errors import BadInputError
from qfleet.core.factories import users_code
from qfleet.core.frames import FrameCodec
from qfleet.core.observations import MisfitError
from qfleet.core.spaces import Array, Spaces

_STEPS, _SECONDS = 100, 1.0  # at most
_SLOW_SECONDS = 1e-3  # below this, a step's cost changes no default
_OLD_API_SIGNS = ("expected 5, got 4", "argument 'seed'", "argument 'options'", "(expected 2")


def probe(maker: Maker) -> Iterator[GymTask]:
    """Gives the task after one step, and again once it has been timed.

    An error in between ends it quietly: a fragile simulator may do better in an actor.
    """
    name, earlier, started = maker.name, _children(), time.monotonic()
    with users_code(
        f"Cannot make {name}", "Check env.kwargs, and that its packages are installed."
    ):
        env = maker.make(0)
        if time.monotonic() - started < _SECONDS and maker.settings.max_instances != 1:
            env.close()
            env = maker.make(0)  # which must be another
    try:
        with _first_steps(name):
            task = _describe(maker, env)
            steps = _play(task, env)
            frames = [next(steps), next(steps)]
        yield task
        try:
            yield _timed(task, steps, frames, earlier)
        except BadInputError:
            raise
        except Exception:
            return
    finally:
        with suppress(Exception):
            env.close()


@contextmanager
def _first_steps(name: str) -> Iterator[None]:
    with users_code(f"{name} failed as it began to play"):
        try:
            yield
        except MisfitError as error:
            raise BadInputError(f"{name} has {error}.") from None
        except (TypeError, ValueError) as error:
            if isinstance(error, BadInputError) or not any(s in str(error) for s in _OLD_API_SIGNS):
                raise
            raise BadInputError(f"{name} failed: {error}.\n{OLD_API}") from error


def _describe(maker: Maker, env: gym.Env[Any, Any]) -> GymTask:
    settings, actions = maker.settings, read_actions(env.action_space)
    first, info = first_of(maker.name, env.reset(seed=0))
    parts, mask_keys, texts = read_parts(env.observation_space, first)
    masked = bool(mask_keys) or gives_masks(env, info)
    spaces = Spaces(parts, actions, settings.frame_stack or 1, masked, mask_keys)
    limits = [settings.max_episode_steps, env.spec.max_episode_steps if env.spec else None]
    # The registered threshold is for the registered arguments, with no wrapper to change the pay.
    spec = maker.source if isinstance(maker.source, EnvSpec) else None
    as_registered = spec and not (settings.kwargs or settings.max_episode_steps)
    traits = Traits(
        solved_score=spec.reward_threshold if spec and as_registered else None,
        max_episode_steps=min(filter(None, limits), default=None),
        indexed=maker.takes("index"),
        renders="rgb_array" in env.metadata.get("render_modes", ()),
        constants=tuple(".".join(map(str, keys)) for keys in texts),
    )
    return GymTask(maker, Reading(maker.name, spaces, texts, settings.max_episode_steps), traits)


def _play(task: GymTask, env: gym.Env[Any, Any]) -> Iterator[Array]:
    """Each frame of random play."""
    instance, rng = Instance(env, task.reading), np.random.default_rng(0)
    envs = InTurn([lambda: instance], task.reading)
    observation = envs.reset(np.ones(1, int))
    while True:
        if task.maker.settings.check_bounds:
            try:
                check_bounds(env.observation_space, instance.last_observation)
            except MisfitError as error:
                raise task.reading.blame(error) from None
        yield task.spaces.frames_of(observation)[:, -1]
        envs.send(epsilon_greedy(indifferent(task.spaces, observation), 1.0, rng)[0])
        observation = envs.receive().observation


def _timed(
    task: GymTask, steps: Iterator[Array], frames: list[Array], earlier: set[psutil.Process]
) -> GymTask:
    """Processes that were there `earlier` are not the simulator's."""
    programs = _children() - earlier
    seconds, cpu = _step_cost(steps, frames, programs)
    if _SLOW_SECONDS <= seconds < _SECONDS:  # it may be one stall of the machine
        seconds, cpu = min((seconds, cpu), _step_cost(steps, frames, programs))
    waiting = seconds - cpu if seconds > 3 * cpu else 0  # a busy machine explains a little
    codec, held = FrameCodec(task.spaces), task.spaces.frame_bytes
    if codec.compresses:
        held = sum(map(len, codec.pack(np.concatenate(frames)))) // len(frames)
    traits = replace(
        task.traits,
        cpu_seconds=_coarse(cpu),
        waiting_seconds=_coarse(waiting),
        frame_bytes=held,
        process_bytes=sum(child.memory_info().rss for child in programs),
    )
    return replace(task, traits=traits)


def _step_cost(
    steps: Iterator[Array], frames: list[Array], programs: set[psutil.Process]
) -> tuple[float, float]:
    """Seconds on the clock, and of CPU. It adds what it sees to `frames`."""
    cpu_before, started, count = _cpu_seconds(programs), time.monotonic(), 0
    with paused():  # one search of PyTorch's objects would outweigh all of a cheap task's steps
        while count < _STEPS and time.monotonic() - started < _SECONDS:
            frames.append(next(steps))
            count += 1
        return (time.monotonic() - started) / count, (_cpu_seconds(programs) - cpu_before) / count


def _coarse(seconds: float) -> float:
    """So that timing's noise seldom changes a plan."""
    if seconds < _SLOW_SECONDS:
        return 0
    return float(_SLOW_SECONDS * 4 ** round(math.log(seconds / _SLOW_SECONDS, 4)))


def _cpu_seconds(programs: set[psutil.Process]) -> float:
    """A simulator in a process of its own works while its environment waits."""
    return time.process_time() + sum(sum(each.cpu_times()[:2]) for each in programs)


def _children() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def probe_here(maker: Maker) -> GymTask:
    *_, task = probe(maker)
    return task
