import io
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from qfleet.actors.camera import Camera, has_pictures
from qfleet.actors.tasks import find_task
from qfleet.core.policy import Policy
from qfleet.core.settings import EnvSettings, NetworkSettings
from qfleet.monitor.pictures import shoot


@pytest.mark.parametrize(
    ("env", "kwargs", "shape", "brightest"),
    [
        ("tests.envs:Drawn-v0", {}, (240, 480, 3), [255, 0, 0]),
        ("tests.envs:Lamp-v0", {"shape": [40, 42, 3]}, (40, 42, 3), [255] * 3),
        ("tests.envs:Lamp-v0", {"shape": [3, 40, 42]}, (40, 42, 3), [255] * 3),
        ("tests.envs:Lamp-v0", {"shape": [40, 42], "dtype": "float32"}, (40, 42), 255),
        ("boxing", {}, (84, 84), 214),  # the white boxer
    ],
)
def test_a_picture_shows_what_is_drawn_or_what_the_agent_sees(env, kwargs, shape, brightest):
    task = find_task(EnvSettings(id=env, kwargs=kwargs))
    assert has_pictures(task)
    with closing(Camera(task, 0, np.random.default_rng(0), drawn="Drawn" in env)) as camera:
        camera.begin()
        png = shoot(camera, Policy(task.spaces, NetworkSettings(torso="linear")))
    pixels = np.asarray(Image.open(io.BytesIO(png)))
    assert (pixels.shape, pixels.max(axis=(0, 1)).tolist()) == (shape, brightest)


def test_a_vector_that_draws_nothing_has_no_picture():
    assert not has_pictures(find_task(EnvSettings(id="tests.envs:Counter-v0")))
