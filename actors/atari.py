"""Atari through ALE's vector environment: 4 frames a step, max-pooled, 84×84, grey, 4 stacked."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from ale_py import ALEInterface, LoggerMode, roms
from ale_py.vector_env import AtariVectorEnv
from gymnasium.spaces import Discrete as DiscreteSpace
from gymnasium.vector import AutoresetMode
from pydantic import BaseModel, Field, ValidationError

from qfleet.actors.environments import Outcome
from qfleet.core.errors import BadInputError
from qfleet.core.settings import EnvSettings
from qfleet.core.spaces import Array, Discrete, Spaces

_STICKY_ACTIONS = 0.25  # Machado et al. 2018
_FRAME_SKIP = 4
_STACK = 4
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
    max_episode_steps: int
    arguments: dict[str, Any]
    life_ends_return: bool
    solved_score: None = None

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
        arguments = {**kwargs.model_dump(), "repeat_action_probability": sticky}
        ale = _open_ale(game, 1, arguments)
        assert isinstance(ale.single_action_space, DiscreteSpace)
        actions = Discrete(int(ale.single_action_space.n))
        ale.close()
        spaces = Spaces((_STACK, 84, 84), "uint8", actions, image="chw", stack=_STACK)
        steps = kwargs.max_num_frames_per_episode // _FRAME_SKIP
        return cls(game, spaces, steps, arguments, settings.life_ends_return is not False)

    @property
    def sticky_actions(self) -> float:
        return float(self.arguments["repeat_action_probability"])

    def open(self, count: int) -> "AtariEnvironments":
        return AtariEnvironments(_open_ale(self.name, count, self.arguments), self.life_ends_return)


def _open_ale(game: str, count: int, arguments: dict[str, Any]) -> AtariVectorEnv:
    ALEInterface.setLoggerMode(LoggerMode.Error)
    return AtariVectorEnv(
        game,
        count,
        num_threads=1,  # an actor has one core
        autoreset_mode=AutoresetMode.SAME_STEP,
        frameskip=_FRAME_SKIP,
        stack_num=_STACK,
        reward_clipping=False,  # scores are a player's; the actor clips what it stores
        episodic_life=False,  # ALE's would restart the whole game at each lost life
        **arguments,
    )


class AtariEnvironments:
    def __init__(self, ale: AtariVectorEnv, life_ends_return: bool) -> None:
        self._ale = ale
        self._life_ends_return = life_ends_return
        self._lives: Array = np.zeros(ale.num_envs)

    def reset(self, seeds: Array) -> Array:
        observation: Array
        observation, info = self._ale.reset(seed=seeds)
        self._lives = info["lives"]
        return observation

    def step(self, actions: Array) -> Outcome:
        observation, reward, terminal, truncated, info = self._ale.step(actions)
        ended = terminal | truncated
        successor = observation
        if ended.any():  # the other rows of final_obs are garbage
            successor = observation.copy()
            successor[ended] = info["final_obs"][ended]
        if self._life_ends_return:  # where a game has ended, `lives` is already the next game's
            terminal = terminal | ((info["lives"] < self._lives) & ~ended)
        self._lives = info["lives"]
        return Outcome(reward.astype(np.float64), terminal, ended, successor, observation)

    def close(self) -> None:
        self._ale.close()
