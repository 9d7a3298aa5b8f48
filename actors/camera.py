"""Takes pictures of a policy at play, in an environment of its own."""

import numpy as np

from qfleet.actors.environments import Outcome, Task
from qfleet.actors.exploration import epsilon_greedy
from qfleet.core.policy import Policy
from qfleet.core.seeds import draw_seeds
from qfleet.core.spaces import Array, Part

_USUAL_FRAMES_PER_SECOND = 10.0


def has_pictures(task: Task) -> bool:
    return task.traits.renders or any(part.layout for part in task.spaces.parts)


class Camera:
    """It shows what the environment draws or, where that is not `drawn`, what the agent sees."""

    def __init__(self, task: Task, index: int, rng: np.random.Generator, *, drawn: bool) -> None:
        self._spaces, self._rng = task.spaces, rng
        self._drawing = task.open_drawn(index) if drawn else None
        self._envs = self._drawing or task.open(range(index, index + 1))
        own_rate = self._drawing and self._drawing.frames_per_second
        self.frames_per_second = own_rate or _USUAL_FRAMES_PER_SECOND
        self._observation = np.empty(0)

    def begin(self) -> None:
        self._observation = self._envs.reset(draw_seeds(self._rng, 1))

    def step(self, policy: Policy, epsilon: float = 0) -> Outcome:
        q = policy.q_values_packed(self._observation)
        self._envs.send(epsilon_greedy(q, epsilon, self._rng)[0])
        outcome = self._envs.receive()
        self._observation = outcome.observation
        return outcome

    def picture(self) -> Array:
        """Bytes [height, width], or [height, width, 3] in colour."""
        if self._drawing:
            return _as_bytes(self._drawing.render()[..., :3])
        part = next(part for part in self._spaces.parts if part.layout)
        return _as_bytes(_newest(self._spaces.split(self._observation)[part.name], part))

    def close(self) -> None:
        self._envs.close()


def _newest(stack: Array, part: Part) -> Array:
    """In colour from three channels. A grid's other channels are shades, and an image's frames."""
    picture: Array = stack.reshape(-1, *part.shape[-len(str(part.layout)) :])[-1]
    picture = np.moveaxis(picture, 0, -1) if part.layout == "chw" else np.atleast_3d(picture)
    if picture.shape[-1] == 3:
        return picture
    if part.kind == "grid":
        return np.asarray(picture @ np.arange(1.0, picture.shape[-1] + 1))
    return picture[..., -1]


def _as_bytes(picture: Array) -> Array:
    if picture.dtype == np.uint8:
        return picture
    shades = picture.astype(float) - min(picture.min(), 0)
    return np.asarray(255 * shades / (shades.max() or 1), np.uint8)
