"""Finds the environment that a name means."""

import re
from dataclasses import replace
from importlib.metadata import EntryPoint, entry_points

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from qfleet.actors.atari import AtariTask, find_game, games
from qfleet.actors.environments import Task
from qfleet.actors.gym_task import GymTask, Maker, portable, registrations
from qfleet.actors.probe import probe_here
from qfleet.actors.probe_apart import probe_apart
from qfleet.core import factories
from qfleet.core.errors import BadInputError, did_you_mean
from qfleet.core.settings import EnvSettings

_ALE = "ale_py.env:AtariEnv"


def names_code(env_id: str) -> bool:
    """Whether finding this environment imports a module that the name chooses."""
    return factories.needs_import(env_id) or bool(_plugins(env_id))


def find_task(settings: EnvSettings, patience_seconds: float | None = None) -> Task:
    """With a patience, an environment that is not Gymnasium's own is probed in another process."""
    name = settings.id.strip()
    if game := find_game(name.removeprefix("ale_py:")):
        return AtariTask.probe(game, settings)
    maker = _find_maker(name, settings)
    for key in ("sticky_actions", "life_ends_return"):
        if getattr(settings, key) is not None:
            raise BadInputError(f"env.{key} is for Atari games, and {maker.name} is not one.")
    if maker.takes("index") and "index" in settings.kwargs:
        raise BadInputError("Leave out env.kwargs.index: qfleet gives each instance its own.")
    is_sturdy = _is_gymnasiums(maker.source)
    task: GymTask = (
        probe_apart(maker, patience_seconds)
        if patience_seconds and not is_sturdy
        else probe_here(maker)
    )
    # One that needs an index talks to something outside, however quick the first happens to be.
    waits = bool(task.traits.waiting_seconds) or task.traits.indexed
    return replace(task, threads=waits if settings.threads is None else settings.threads)


def _find_maker(name: str, settings: EnvSettings) -> Maker:
    _, colon, env_id = name.rpartition(":")
    if not colon and name.lower().endswith(".py"):
        raise BadInputError(f"Say which function or class in it makes the environment: {name}:make")
    if name not in factories.GIVEN:
        name, known = factories.absolute(name), _find_spec(env_id)
        is_id = not all(map(str.isidentifier, env_id.split("."))) and not factories.is_lost(name)
        if colon and is_id:
            factories.import_module(name.rpartition(":")[0])
        for plugin in [] if known else _plugins(env_id):
            with factories.users_code(f"Cannot load the environments of {plugin.name}"):
                plugin.load()()
        if is_id or not colon:
            spec = _checked_spec(env_id)
            others = {} if _is_gymnasiums(spec) else registrations()
            return Maker(name.removesuffix(env_id) + spec.id, portable(spec), settings, others)
    return Maker(name, factories.load(name), settings, registrations())


def _is_gymnasiums(source: object) -> bool:
    return isinstance(source, EnvSpec) and str(source.entry_point).startswith("gymnasium.")


def _plugins(env_id: str) -> list[EntryPoint]:
    """Installed packages that offer the ids of this namespace, as MinAtar does."""
    namespace, slash, _ = env_id.partition("/")
    offered = entry_points(group="gymnasium.envs") if slash else ()
    return [each for each in offered if each.name.lower() == namespace.lower()]


def _find_spec(env_id: str) -> EnvSpec | None:
    return gym.registry.get(env_id) or next(
        (spec for spec in gym.registry.values() if spec.id.lower() == env_id.lower()), None
    )


def _checked_spec(env_id: str) -> EnvSpec:
    if (spec := _find_spec(env_id)) is None:
        known = [spec.id for spec in gym.registry.values() if not _is_old_atari(spec)]
        raise BadInputError(
            f"There is no environment called {env_id!r}.{did_you_mean(env_id, games() + known)}\n"
            "Give an Atari game (pong), a Gymnasium id (CartPole-v1, package:Id-v0), "
            "a factory (envs/maze.py:make) or a .toml file."
        )
    if spec.entry_point == _ALE:
        raise BadInputError(
            f"{env_id} is an Atari id with preprocessing of its own.\n"
            f"Use {spec.kwargs['game']}, and --set env.sticky_actions=0 for the older rules."
        )
    return spec


def _is_old_atari(spec: EnvSpec) -> bool:
    return spec.entry_point == _ALE and bool(re.search(r"-v[04]$", spec.id))
