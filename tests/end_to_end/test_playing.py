"""`qfleet play`, into real video files and a real SDL window."""

from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pygame
import pytest
from PIL import Image

import qfleet
from tests.machine import ROOT

CARTPOLE, LAMP = (ROOT / "tests/stored/format-1" / name for name in ("cartpole", "lamp"))


def frames_of(video):
    reader = imageio_ffmpeg.read_frames(video)
    width, height = next(reader)["size"]
    return [np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader]


def test_a_video_has_every_moment_of_the_episode_that_eval_plays():
    [score] = qfleet.play(CARTPOLE, video="videos/my run.MP4", seed=3)
    assert [score] == qfleet.evaluate(CARTPOLE, episodes=1, seed=3).returns
    frames = frames_of("videos/my run.MP4")
    assert (len(frames), frames[0].shape) == (score + 1, (400, 600, 3))
    assert [file.name for file in Path("videos").iterdir()] == ["my run.MP4"]


def test_an_atari_game_is_shown_in_colour():
    settings = {"runtime": "inline", "replay.warmup": 50, "eval.max_episode_steps": 20}
    run = qfleet.train("pong", updates=1, settings=settings | {"fleet.envs_per_actor": 1})
    qfleet.play(run, video="pong.webm")
    frames = frames_of("pong.webm")
    assert (len(frames), frames[0].shape) == (21, (420, 320, 3))
    np.testing.assert_allclose(frames[-1][200, 100], [144, 72, 17], atol=8)  # the court's brown


def test_an_environment_that_draws_nothing_shows_its_observations():
    qfleet.play(LAMP, video="lamp.gif", episodes=4, trust_code=True)
    with Image.open("lamp.gif") as gif:
        assert max(gif.size) >= 400
        assert np.asarray(gif.convert("L")).mean() == pytest.approx(255 / 2, rel=0.1)


def test_a_window_shows_the_game_until_it_is_closed(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    shown = []

    def flip():
        shown.append(pygame.surfarray.array3d(pygame.display.get_surface()))
        if len(shown) == 3:
            pygame.event.post(pygame.event.Event(pygame.QUIT))

    monkeypatch.setattr(pygame.display, "flip", flip)
    assert qfleet.play(CARTPOLE) == []
    assert (len(shown), shown[0].shape, shown[0][0, 0].tolist()) == (3, (600, 400, 3), [255] * 3)


def test_what_cannot_be_shown_is_refused_and_overwrites_nothing(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    Path("notes.txt").write_text("precious")
    with pytest.raises(qfleet.BadInputError, match=r"must end in \.mp4"):
        qfleet.play(CARTPOLE, video="notes.txt")
    with pytest.raises(qfleet.BadInputError, match=r"must end in \.onnx"):
        qfleet.export(CARTPOLE, "notes.txt")
    with pytest.raises(qfleet.BadInputError, match=r"qfleet play \S+ --video a.gif --trust-code"):
        qfleet.play(LAMP, video="a.gif")
    assert [file.read_text() for file in Path().iterdir()] == ["precious"]
