"""Finds the environment that a name means."""

import importlib
import re

import gymnasium as gym

from qfleet.actors.atari import AtariTask, find_game, games
from qfleet.actors.environments import Task
from qfleet.actors.gym_envs import GymTask
from qfleet.core.errors import BadInputError, did_you_mean
from qfleet.core.settings import EnvSettings

_ALE = "ale_py.env:AtariEnv"


def names_code(env_id: str) -> bool:
    """Whether finding this environment imports a module that the name chooses."""
    return ":" in env_id


def find_task(settings: EnvSettings) -> Task:
    name = settings.id.strip()
    if game := find_game(name.removeprefix("ale_py:")):
        return AtariTask.probe(game, settings)
    module, colon, env_id = name.rpartition(":")
    if colon:
        _import(module)
    spec = gym.registry.get(env_id) or next(
        (spec for spec in gym.registry.values() if spec.id.lower() == env_id.lower()), None
    )
    if spec is None:
        known = [spec.id for spec in gym.registry.values() if not _is_old_atari(spec)]
        raise BadInputError(
            f"There is no environment called {env_id!r}.{did_you_mean(env_id, games() + known)}\n"
            "Give an Atari game (pong), a Gymnasium id (CartPole-v1, package:Id-v0) "
            "or a .toml file."
        )
    if spec.entry_point == _ALE:
        raise BadInputError(
            f"{name} is an Atari id with preprocessing of its own.\n"
            f"Use {spec.kwargs['game']}, and --set env.sticky_actions=0 for the older rules."
        )
    for key in ("sticky_actions", "life_ends_return"):
        if getattr(settings, key) is not None:
            raise BadInputError(f"env.{key} is for Atari games, and {spec.id} is not one.")
    return GymTask.probe(module + colon + spec.id, spec, settings.kwargs)


def _is_old_atari(spec: gym.envs.registration.EnvSpec) -> bool:
    return spec.entry_point == _ALE and bool(re.search(r"-v[04]$", spec.id))


def _import(module: str) -> None:
    try:
        importlib.import_module(module)
    except Exception as error:
        raise BadInputError(
            f"Cannot import {module!r}: {type(error).__name__}: {error}\n"
            "In package:Id-v0, the package must be installed, on PYTHONPATH or in this folder."
        ) from error
