"""A program that keeps a recent picture of the agent at play in the run directory.

Drawing is the least tested part of many environments, and it may use their random numbers. So it
is done here, and in no process that trains.
"""

import os
import pickle
import sys
from contextlib import closing
from pathlib import Path

import numpy as np

from qfleet.actors.camera import Camera
from qfleet.core.policy_file import read_policy
from qfleet.monitor.companion import give_way, parent_leaves
from qfleet.run_files import LATEST, PICTURE, replace_file

_PERIOD_SECONDS = 2.0


def _take_pictures(run: Path, task_descriptor: int) -> None:
    leaving = parent_leaves()
    os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy")  # pygame opens no device
    with os.fdopen(task_descriptor, "rb") as file:
        task = pickle.load(file)  # from the parent, through a file that has no name
    with closing(Camera(task, np.random.default_rng())) as camera:
        give_way()
        loaded_at = None
        while not leaving.is_set():
            if (saved_at := (run / LATEST).stat().st_mtime_ns) != loaded_at:
                policy, loaded_at = read_policy(run / LATEST)[0], saved_at
            replace_file(run / PICTURE, camera.shoot(policy))
            leaving.wait(_PERIOD_SECONDS)


if __name__ == "__main__":
    _take_pictures(Path(sys.argv[1]), int(sys.argv[2]))
