"""A program that keeps a recent picture of the agent at play in the run directory.

Drawing is the least tested part of many environments, and it may use their random numbers. So it
is done here, and in no process that trains.
"""

import io
import os
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from qfleet.actors.camera import Camera
from qfleet.core.parcel import unpack
from qfleet.core.policy import Policy
from qfleet.core.policy_file import read_policy
from qfleet.monitor.companion import give_way, parent_leaves
from qfleet.run_files import LATEST, PICTURE, replace_file

_PERIOD_SECONDS = 2.0
_PLAY_SECONDS = 0.01  # between pictures
_MOST_PIXELS = (480, 480)


def shoot(camera: Camera, policy: Policy) -> bytes:
    """Plays on for a moment, and gives a PNG."""
    until = time.monotonic() + _PLAY_SECONDS
    while time.monotonic() < until:
        camera.step(policy)
    picture = Image.fromarray(camera.picture())
    picture.thumbnail(_MOST_PIXELS)
    picture.save(png := io.BytesIO(), "png", compress_level=1)
    return png.getvalue()


def _take_pictures(run: Path, parcel_descriptor: int) -> None:
    leaving = parent_leaves()
    os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy")  # pygame opens no device
    with os.fdopen(parcel_descriptor, "rb") as file:
        task, index, network = unpack(
            file.read()
        )  # from the parent, through a file that has no name
    drawn = task.traits.renders and not task.spaces.has("image")
    with closing(Camera(task, index, np.random.default_rng(), drawn=drawn)) as camera:
        camera.begin()
        give_way()
        loaded_at = None
        while not leaving.is_set():
            # The network is the job's. The file may be a stranger's, and name code of its own.
            if (saved_at := (run / LATEST).stat().st_mtime_ns) != loaded_at:
                policy, loaded_at = read_policy(run / LATEST).build(network), saved_at
            replace_file(run / PICTURE, shoot(camera, policy))
            leaving.wait(_PERIOD_SECONDS)


if __name__ == "__main__":
    _take_pictures(Path(sys.argv[1]), int(sys.argv[2]))
