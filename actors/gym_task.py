"""A Gymnasium environment as a task: from an id or a factory, to vectors of its instances."""

import copy
import math
import pickle
import weakref
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvCreator, EnvSpec, load_env_creator

from qfleet.actors.environments import Environments, Traits
from qfleet.actors.gym_instance import OLD_API, Instance, Reading
from qfleet.actors.gym_vectors import InTurn, OnThreads
from qfleet.core.errors import BadInputError
from qfleet.core.factories import Factory, takes
from qfleet.core.settings import EnvSettings
from qfleet.core.spaces import Spaces

_MADE: weakref.WeakValueDictionary[int, gym.Env[Any, Any]] = weakref.WeakValueDictionary()


def registrations() -> dict[str, bytes]:
    """A worker's registry may lack any id. One that cannot be sent is seldom needed there."""
    entries = {}
    for name, spec in gym.registry.items():
        with suppress(Exception):
            entries[name] = cloudpickle.dumps(portable(spec))
    return entries


def portable(spec: EnvSpec) -> EnvSpec:
    """Another process has another `__main__`."""
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        spec = copy.copy(spec)
        spec.entry_point = cast(EnvCreator, load_env_creator(str(spec.entry_point)))
    return spec


@dataclass(frozen=True)
class Maker:
    """Makes instances, in any process."""

    name: str
    source: EnvSpec | Factory
    settings: EnvSettings
    registrations: Mapping[str, bytes] = field(default_factory=dict)  # of ids that it may make

    def takes(self, argument: str) -> bool:
        return callable(self.source) and takes(self.source, argument)

    def make(self, index: int, *, drawn: bool = False) -> gym.Env[Any, Any]:
        for name in self.registrations.keys() - gym.registry.keys():
            with suppress(Exception):
                gym.registry.setdefault(name, pickle.loads(self.registrations[name]))
        kwargs: dict[str, Any] = self.settings.kwargs | (
            {"index": index} if self.takes("index") else {}
        )
        if drawn and (isinstance(self.source, EnvSpec) or self.takes("render_mode")):
            kwargs["render_mode"] = "rgb_array"
        if isinstance(self.source, EnvSpec):
            usual: dict[str, Any] = {
                "disable_env_checker": True,
                "max_episode_steps": self.settings.max_episode_steps,
            }
            env = self._checked(gym.make(self.source, **usual | kwargs))
        else:
            env = self._checked(self.source(**kwargs))
        if drawn and env.render_mode != "rgb_array":
            env.unwrapped.render_mode = "rgb_array"
        return env

    def _checked(self, made: object) -> gym.Env[Any, Any]:
        if isinstance(made, gym.Env):
            if id(made.unwrapped) in _MADE:
                raise BadInputError(
                    f"{self.name} gave the same {type(made.unwrapped).__name__} twice, and "
                    "qfleet steps many side by side.\nMake a new one inside the factory."
                )
            _MADE[id(made.unwrapped)] = made.unwrapped
            return made
        hint = "A factory returns one gymnasium.Env. qfleet makes as many as it needs."
        if any(kind.__module__.startswith("gym.") for kind in type(made).__mro__):
            hint = OLD_API
        raise BadInputError(
            f"{self.name} gave a {type(made).__name__}, which is not a gymnasium.Env.\n{hint}"
        )


@dataclass(frozen=True)
class GymTask:
    maker: Maker
    reading: Reading
    traits: Traits
    threads: bool = False

    @property
    def name(self) -> str:
        return self.maker.name

    @property
    def spaces(self) -> Spaces:
        return self.reading.spaces

    def open(self, indexes: range, patience_seconds: float = math.inf) -> Environments:
        makers = [partial(self._instance, index) for index in indexes]
        if self.threads:
            return OnThreads(makers, self.reading, patience_seconds)
        return InTurn(makers, self.reading)

    def open_drawn(self, index: int) -> InTurn:
        instance = Instance(_LastLook(self.maker.make(index, drawn=True)), self.reading)
        return InTurn([lambda: instance], self.reading)

    def _instance(self, index: int) -> Instance:
        return Instance(self.maker.make(index), self.reading)


class _LastLook(gym.Wrapper[Any, Any, Any, Any]):
    """Draws an episode's last moment, though the reset has come before anyone asks."""

    _last: Any = None

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._last = self.env.render() if any(result[2:4]) else None
        return result

    def render(self) -> Any:
        last, self._last = self._last, None
        return self.env.render() if last is None else last
