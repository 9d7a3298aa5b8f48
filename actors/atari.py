"""Atari through ALE's vector environment: 4 frames a step, max-pooled, 84×84, grey, 4 stacked."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from ale_py import ALEInterface, LoggerMode, roms
from ale_py.env import AtariEnv
from ale_py.vector_env import AtariVectorEnv
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import AtariPreprocessing
from pydantic import BaseModel, Field, ValidationError

from qfleet.actors.environments import Outcome, Traits
from qfleet.actors.gym_instance import Instance, Reading
from qfleet.actors.gym_vectors import InTurn
from qfleet.core.errors import BadInputError, needing_extra
from qfleet.core.settings import EnvSettings
from qfleet.core.spaces import Actions, Array, Part, Spaces

_STICKY_ACTIONS = 0.25  # Machado et al. 2018
_FRAME_SKIP = 4
_STACK = 4
_FRAMES_PER_SECOND = 60
_MOST_FRAMES = "max_num_frames_per_episode"
# ALE ships these ROMs for several players only, and ends the process when one is loaded.
_MULTIPLAYER_ONLY = {"combat", "joust", "maze_craze", "warlords"}


class _Kwargs(BaseModel, extra="forbid"):
    """The arguments of AtariVectorEnv that `env.kwargs` may set."""

    full_action_space: bool = False
    noop_max: int = Field(30, ge=0, le=10_000)
    use_fire_reset: bool = False
    max_num_frames_per_episode: int = Field(108_000, ge=_FRAME_SKIP, lt=2**31)


def games() -> list[str]:
    return [game for game in roms.get_all_rom_ids() if game not in _MULTIPLAYER_ONLY]


def find_game(name: str) -> str | None:
    """The ROM that `ms_pacman`, `MsPacman` or `ALE/MsPacman-v5` names."""
    bare = name.lower()
    if bare.startswith("ale/"):
        bare = bare.removeprefix("ale/").removesuffix("-v5")
    letters = bare.translate(str.maketrans("", "", "_- "))
    return next((game for game in games() if game.replace("_", "") == letters), None)


@dataclass(frozen=True)
class AtariTask:
    name: str
    spaces: Spaces
    traits: Traits
    arguments: dict[str, Any]
    life_ends_return: bool

    @classmethod
    def probe(cls, game: str, settings: EnvSettings) -> "AtariTask":
        try:
            kwargs = _Kwargs.model_validate(settings.kwargs)
        except ValidationError as error:
            first = error.errors()[0]
            raise BadInputError(
                f"env.kwargs.{first['loc'][0]}: {first['msg']}.\n"
                f"Atari games take {', '.join(_Kwargs.model_fields)}; also env.sticky_actions."
            ) from error
        sticky = _STICKY_ACTIONS if settings.sticky_actions is None else settings.sticky_actions
        stack, most_steps = settings.frame_stack or _STACK, settings.max_episode_steps
        arguments = {**kwargs.model_dump(), "repeat_action_probability": sticky, "stack_num": stack}
        if most_steps:
            arguments[_MOST_FRAMES] = min(most_steps * _FRAME_SKIP, 2**31 - 1)
        ale = _open_ale(game, 1, arguments)
        assert isinstance(ale.single_action_space, Discrete)
        actions = Actions((int(ale.single_action_space.n),))
        ale.close()
        spaces = Spaces((Part((84, 84), "uint8", layout="hw"),), actions, stack)
        traits = Traits(max_episode_steps=arguments[_MOST_FRAMES] // _FRAME_SKIP, renders=True)
        return cls(game, spaces, traits, arguments, settings.life_ends_return is not False)

    @property
    def sticky_actions(self) -> float:
        return float(self.arguments["repeat_action_probability"])

    def open(self, indexes: range, patience_seconds: float = math.inf) -> "AtariEnvironments":
        ale = _open_ale(self.name, len(indexes), self.arguments)
        return AtariEnvironments(ale, self.spaces, self.life_ends_return)

    def open_drawn(self, index: int) -> InTurn:
        """ALE's vector environment cannot draw, so this is the same game through Gymnasium."""
        ALEInterface.setLoggerMode(LoggerMode.Error)
        same = ("full_action_space", "repeat_action_probability", _MOST_FRAMES)
        own = {name: self.arguments[name] for name in same}
        game = AtariEnv(self.name, frameskip=1, render_mode="rgb_array", **own)
        with needing_extra("play", "Drawing an Atari game"):
            import cv2  # noqa: F401  (which the wrapper resizes with)
        env = AtariPreprocessing(game, self.arguments["noop_max"], _FRAME_SKIP)
        reading = Reading(self.name, self.spaces, {}, None)
        envs = InTurn([lambda: Instance(env, reading)], reading)
        envs.frames_per_second = _FRAMES_PER_SECOND / _FRAME_SKIP
        return envs


def _open_ale(game: str, count: int, arguments: dict[str, Any]) -> AtariVectorEnv:
    ALEInterface.setLoggerMode(LoggerMode.Error)
    return AtariVectorEnv(
        game,
        count,
        num_threads=1,  # an actor has one core
        autoreset_mode=AutoresetMode.SAME_STEP,
        frameskip=_FRAME_SKIP,
        reward_clipping=False,  # scores are a player's; the actor clips what it stores
        episodic_life=False,  # ALE's would restart the whole game at each lost life
        **arguments,
    )


class AtariEnvironments:
    def __init__(self, ale: AtariVectorEnv, spaces: Spaces, life_ends_return: bool) -> None:
        self._ale, self._all, self._shape = ale, np.arange(ale.num_envs), (-1, *spaces.shape)
        self._life_ends_return = life_ends_return
        self._lives: Array = np.zeros(ale.num_envs)

    def reset(self, seeds: Array) -> Array:
        observation: Array
        observation, info = self._ale.reset(seed=seeds)
        self._lives = info["lives"]
        return observation.reshape(self._shape)

    def send(self, actions: Array) -> None:
        self._ale.send(np.ascontiguousarray(actions))

    def receive(self) -> Outcome:
        observation, reward, terminal, truncated, info = self._ale.recv()
        ended = terminal | truncated
        successor = observation
        if ended.any():  # the other rows of final_obs are garbage
            successor = observation.copy()
            successor[ended] = info["final_obs"][ended]
        if self._life_ends_return:  # where a game has ended, `lives` is already the next game's
            terminal = terminal | ((info["lives"] < self._lives) & ~ended)
        self._lives = info["lives"]
        successor, observation = successor.reshape(self._shape), observation.reshape(self._shape)
        return Outcome(
            self._all, reward.astype(np.float64), terminal, ended, successor, observation
        )

    def close(self) -> None:
        self._ale.close()
