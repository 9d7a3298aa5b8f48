"""Gymnasium environments with `Box` or `Discrete` observations."""

from dataclasses import dataclass
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from qfleet.actors.environments import Outcome
from qfleet.core.errors import BadInputError
from qfleet.core.spaces import Array, Discrete, Spaces

_SMALLEST_IMAGE_SIDE = 36  # below this the convolutions have nothing left


@dataclass(frozen=True)
class GymTask:
    """It carries the registry's entry, since a worker's own registry may lack the id."""

    name: str
    spaces: Spaces
    spec: EnvSpec
    kwargs: dict[str, Any]
    solved_score: float | None
    max_episode_steps: int | None
    renders: bool  # to an array

    @classmethod
    def probe(cls, name: str, spec: EnvSpec, kwargs: dict[str, Any]) -> "GymTask":
        try:
            env = gym.make(spec, **kwargs)
        except Exception as error:
            raise BadInputError(
                f"Cannot make {name}: {type(error).__name__}: {error}\n"
                "Check env.kwargs, and that the environment's packages are installed."
            ) from error
        with env:
            spaces = _describe(name, env.observation_space, env.action_space)
            made = env.spec or spec
            renders = "rgb_array" in env.metadata.get("render_modes", ())
        # The registered threshold is for the registered arguments.
        solved_score = None if kwargs else spec.reward_threshold
        return cls(name, spaces, spec, kwargs, solved_score, made.max_episode_steps, renders)

    def open(self, count: int, **more_kwargs: Any) -> "GymEnvironments":
        envs = [gym.make(self.spec, **self.kwargs | more_kwargs) for _ in range(count)]
        return GymEnvironments(self.name, envs, self.spaces)


def _describe(name: str, observations: gym.Space[Any], actions: gym.Space[Any]) -> Spaces:
    if isinstance(actions, gym.spaces.Box):
        raise BadInputError(
            f"{name} has continuous actions, {actions}, and Q-learning must compare them all.\n"
            "Wrap it in gymnasium.wrappers.DiscretizeAction, or use a method such as SAC."
        )
    if not isinstance(actions, gym.spaces.Discrete):
        raise BadInputError(
            f"{name} has the actions {actions}.\nqfleet needs Discrete actions: use a wrapper."
        )
    choices = Discrete(int(actions.n), int(actions.start))
    if isinstance(observations, gym.spaces.Discrete):
        states = Discrete(int(observations.n), int(observations.start))
        return Spaces((), "int64", choices, states=states)
    if isinstance(observations, gym.spaces.Box):
        shape = tuple(map(int, observations.shape))
        return Spaces(shape, str(observations.dtype), choices, image=_image_layout(shape))
    raise BadInputError(
        f"{name} has the observations {observations}.\nqfleet needs Box or Discrete "
        "observations: wrap it in gymnasium.wrappers.FlattenObservation."
    )


def _image_layout(shape: tuple[int, ...]) -> Literal["chw", "hwc", "hw"] | None:
    if len(shape) not in (2, 3) or sorted(shape)[-2] < _SMALLEST_IMAGE_SIDE:
        return None
    if len(shape) == 2:
        return "hw"
    if shape[1] < _SMALLEST_IMAGE_SIDE:
        return None
    return "chw" if shape[0] < shape[2] else "hwc"


class GymEnvironments:
    """Steps them in turn. It copies each observation at once, since many reuse their buffer."""

    def __init__(self, name: str, envs: list[gym.Env[Any, Any]], spaces: Spaces) -> None:
        self._name = name
        self._envs = envs
        self._spaces = spaces

    def reset(self, seeds: Array) -> Array:
        observation = self._new_observations()
        for index, env in enumerate(self._envs):
            observation[index] = env.reset(seed=int(seeds[index]))[0]
        self._check_finite("an observation", observation)
        return observation

    def step(self, actions: Array) -> Outcome:
        count = len(self._envs)
        successor, reward = self._new_observations(), np.empty(count)
        terminal, truncated = np.empty(count, bool), np.empty(count, bool)
        for i, action in enumerate((actions + self._spaces.actions.start).tolist()):
            successor[i], reward[i], terminal[i], truncated[i], _ = self._envs[i].step(action)
        self._check_finite("a reward", reward)
        self._check_finite("an observation", successor)
        ended = terminal | truncated
        observation = successor
        if ended.any():
            observation = successor.copy()
            for index in np.flatnonzero(ended):
                observation[index] = self._envs[index].reset()[0]
            self._check_finite("an observation", observation)
        return Outcome(reward, terminal, ended, successor, observation)

    def render(self) -> Array:
        """The first environment, which was made with the render mode `rgb_array`."""
        return np.asarray(self._envs[0].render(), np.uint8)

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _new_observations(self) -> Array:
        return np.empty((len(self._envs), *self._spaces.shape), self._spaces.dtype)

    def _check_finite(self, what: str, values: Array) -> None:
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise FloatingPointError(f"{self._name} gave {what} that is NaN or infinite.")
