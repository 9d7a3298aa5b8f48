"""One Gymnasium environment, with all that it gives checked, packed and stacked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from qfleet.actors.gym_spaces import unlearnable
from qfleet.core.errors import BadInputError
from qfleet.core.observations import MisfitError, find_mask, look_up, read_mask, read_part
from qfleet.core.spaces import MASK, Keys, Spaces

OLD_API = (
    "It seems to follow the old Gym API. `reset(*, seed, options)` must return (observation, info),"
    "\nand `step` (observation, reward, terminated, truncated, info). Or wrap it with Shimmy."
)
_MASK_METHOD = "action_masks"  # as SB3-Contrib has it
_LARGEST_REWARD = float(np.finfo(np.float32).max)


class Step(NamedTuple):
    """The fields of an Outcome. Observations are bytes: many environments reuse their arrays."""

    reward: float
    terminal: bool
    ended: bool
    successor: bytes
    observation: bytes


@dataclass(frozen=True)
class Reading:
    """How to read what an environment gives."""

    name: str
    spaces: Spaces
    texts: Mapping[Keys, str]  # left out, for as long as they never change
    max_episode_steps: int | None

    def blame(self, error: MisfitError) -> BadInputError:
        return BadInputError(f"{self.name} gave {error}.")


def first_of(name: str, result: Any) -> tuple[Any, Mapping[str, Any]]:
    """The observation and the info from `reset`."""
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
        raise BadInputError(f"{name} gave no (observation, info) from `reset`.\n{OLD_API}")
    return result


def gives_masks(env: gym.Env[Any, Any], info: Mapping[str, Any]) -> bool:
    return MASK in info or _mask_method(env) is not None


def _mask_method(env: gym.Env[Any, Any]) -> Any:
    method = env.get_wrapper_attr(_MASK_METHOD) if env.has_wrapper_attr(_MASK_METHOD) else None
    return method if callable(method) else None


class Instance:
    """An episode's first stack repeats its first frame, as in Gymnasium's FrameStackObservation."""

    def __init__(self, env: gym.Env[Any, Any], reading: Reading) -> None:
        self.env, self._reading, self._spaces = env, reading, reading.spaces
        self._mask_method = _mask_method(env)
        self._any_action = bytes([True] * self._spaces.actions.count)
        self._stack, self._steps = b"", 0
        self.last_observation: Any = None

    def reset(self, seed: int | None = None) -> bytes:
        observation, info = first_of(self._reading.name, self.env.reset(seed=seed))
        try:
            frame, _ = self._frame(observation, info, terminal=False, ended=False)
        except MisfitError as error:
            raise self._reading.blame(error) from None
        self._stack, self._steps = frame * self._spaces.stack, 0
        return self._stack

    def step(self, action: int) -> Step:
        own = self._spaces.actions.table[action]
        observation, reward, terminal, truncated, info = self.env.step(
            own.copy() if own.ndim else own
        )
        self._steps += 1
        ended = bool(terminal or truncated or self._steps == self._reading.max_episode_steps)
        try:
            reward = _checked_reward(reward)
            frame, terminal = self._frame(observation, info, bool(terminal), ended)
        except MisfitError as error:
            raise self._reading.blame(error) from None
        successor = self._stack = self._stack[len(frame) :] + frame
        return Step(reward, terminal, ended, successor, self.reset() if ended else successor)

    def _frame(
        self, observation: Any, info: Mapping[str, Any], terminal: bool, ended: bool
    ) -> tuple[bytes, bool]:
        """Also whether the frame is terminal, which a last one that allows no action is."""
        spaces, self.last_observation = self._spaces, observation
        for keys, text in self._reading.texts.items():
            if look_up(observation, keys) != text:
                raise MisfitError(unlearnable(keys, "text that changes"))
        frame = b"".join([read_part(part, observation).tobytes() for part in spaces.parts])
        if not spaces.masked:
            if MASK in info:
                raise MisfitError(f"an {MASK} now, and none at its first reset: always give one")
            return frame, terminal
        if not terminal:
            mask = (
                find_mask(spaces, observation)
                if spaces.mask_keys
                else read_mask(spaces.actions, self._given_mask(info))
            )
            if mask.any():
                return frame + mask.tobytes(), False
            if not ended:
                raise MisfitError(f"an {MASK} that allows no action, in an episode that goes on")
        return frame + self._any_action, True  # so that 0 times its best value is 0

    def _given_mask(self, info: Mapping[str, Any]) -> Any:
        if MASK in info:
            return info[MASK]
        if self._mask_method is None:
            raise MisfitError(f"no {MASK} in its info, and earlier it did: always give one")
        return self._mask_method()


def _checked_reward(given: Any) -> float:
    try:
        reward = float(given.item() if isinstance(given, np.ndarray) else given)
    except TypeError, ValueError:
        raise MisfitError(f"a reward that is not one number: {given!r:.60}") from None
    if math.isnan(reward) or abs(reward) > _LARGEST_REWARD:
        raise MisfitError("a reward that is NaN or infinite")
    return reward
