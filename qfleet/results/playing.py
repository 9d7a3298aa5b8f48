"""Shows a stored policy at play."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from qfleet.actors.camera import Camera, has_pictures
from qfleet.config.choices import validate
from qfleet.core.errors import BadInputError
from qfleet.core.factories import users_code
from qfleet.core.policy import Policy
from qfleet.core.seeds import stream
from qfleet.core.settings import EvalSettings
from qfleet.core.spaces import Array
from qfleet.results.loading import Code, Opened, PathLike
from qfleet.results.screens import show_in_window, write_video


def play(
    run: PathLike,
    *,
    video: PathLike | None = None,
    episodes: int | str = 1,
    seed: int | str = 0,
    latest: bool = False,
    trust_code: bool = False,
    env: Code | None = None,
    torso: Code | None = None,
) -> list[float]:
    """In a window, or into an .mp4, .webm or .gif file. Gives the return of each whole episode."""
    asked = validate({"eval.episodes": episodes, "seed": seed})
    opened = Opened(
        run, latest, trust_code, ("play", *(["--video", os.fspath(video)] if video else []))
    )
    task = opened.task(env)
    policy, returns = opened.policy(torso, task.spaces), list[float]()
    if not has_pictures(task):
        raise BadInputError(
            f"{task.name} draws nothing, and its observations are not pictures.\nList rgb_array in "
            'its metadata["render_modes"], and have `render` return an array [height, width, 3].'
        )
    protocol = opened.protocol.model_copy(update={"episodes": asked.eval.episodes})
    with users_code(f"Cannot play {task.name}"):
        camera = Camera(task, 0, stream(asked.seed, "fresh episodes"), drawn=task.traits.renders)
        with closing(camera):
            pictures = _pictures(camera, policy, protocol, returns)
            if video:
                write_video(pictures, camera.frames_per_second, Path(video))
            else:
                show_in_window(pictures, camera.frames_per_second, f"qfleet: {task.name}")
    return returns


def _pictures(
    camera: Camera, policy: Policy, protocol: EvalSettings, returns: list[float]
) -> Iterator[Array]:
    for _ in range(protocol.episodes):
        camera.begin()
        yield camera.picture()
        score = 0.0
        for _ in range(protocol.max_episode_steps):
            outcome = camera.step(policy, protocol.epsilon)
            score += float(outcome.reward[0])
            yield camera.picture()
            if outcome.ended[0]:
                break
        returns.append(score)
