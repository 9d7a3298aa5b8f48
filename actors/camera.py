"""Takes pictures of a policy at play, in an environment of its own."""

import io
import time

import numpy as np
from PIL import Image

from qfleet.actors.environments import Task
from qfleet.actors.gym_envs import GymTask
from qfleet.core.policy import Policy
from qfleet.core.seeds import draw_seeds
from qfleet.core.spaces import Array, Spaces

_PLAY_SECONDS = 0.01  # between pictures
_MOST_PIXELS = (480, 480)


def has_pictures(task: Task) -> bool:
    return task.spaces.image is not None or (isinstance(task, GymTask) and task.renders)


class Camera:
    """It shows what the agent sees where that is an image, and else what the environment draws."""

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        self._spaces = task.spaces
        self._rendering = None
        if isinstance(task, GymTask) and not task.spaces.image:
            self._rendering = task.open(1, render_mode="rgb_array")
        self._envs = self._rendering or task.open(1)
        self._observation = self._envs.reset(draw_seeds(rng, 1))

    def shoot(self, policy: Policy) -> bytes:
        """Plays on for a moment, and gives a PNG."""
        until = time.monotonic() + _PLAY_SECONDS
        while time.monotonic() < until:
            actions = policy.q_values_batch(self._observation).argmax(axis=1)
            self._observation = self._envs.step(actions).observation
        if self._rendering:
            picture = Image.fromarray(self._rendering.render())
        else:
            picture = Image.fromarray(as_pixels(self._observation[0], self._spaces))
        picture.thumbnail(_MOST_PIXELS)
        picture.save(png := io.BytesIO(), "png", compress_level=1)
        return png.getvalue()

    def close(self) -> None:
        self._envs.close()


def as_pixels(observation: Array, spaces: Spaces) -> Array:
    """Bytes in colour from three channels, and else in grey from the last: a stack's newest."""
    image = np.moveaxis(observation, 0, -1) if spaces.image == "chw" else np.atleast_3d(observation)
    image = image if image.shape[-1] == 3 else image[..., -1]
    if image.dtype == np.uint8:
        return image
    image = image.astype(float)
    pixels: Array = (255 * (image - image.min()) / (np.ptp(image) or 1)).astype(np.uint8)
    return pixels
