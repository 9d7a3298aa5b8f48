"""What a released qfleet stored must open in every later one. Never make these files anew."""

import json
import math
import shutil
import tomllib

import numpy as np
import pytest

import qfleet
from qfleet.config.choices import flatten
from qfleet.config.resolve import resolve
from tests.machine import ROOT

STORED = sorted(ROOT.glob("tests/stored/format-*/*"))
every_stored_run = pytest.mark.parametrize("run", STORED, ids=lambda run: "/".join(run.parts[-2:]))


@every_stored_run
def test_a_stored_policy_gives_the_values_that_it_gave_then(run):
    policy = qfleet.load(run)
    shape, dtype = policy.spaces.shape, policy.spaces.dtype
    observation = (np.arange(math.prod(shape)) % 251).reshape(shape).astype(dtype)
    then = json.loads((run / "q_values.json").read_text())
    np.testing.assert_allclose(policy.q_values(observation), then, rtol=1e-4, atol=1e-5)


@every_stored_run
def test_a_stored_config_keeps_every_setting(run):
    then = flatten(tomllib.loads((run / "config.toml").read_text()))
    if then.pop("format") == 1:
        then |= {"algorithm.loss": "huber", "exploration.longest_repeat_steps": 1}
    now = flatten(resolve(str(run / "config.toml"), {}).settings.model_dump())
    assert {key: now[key] for key in then} == then


@pytest.mark.parametrize(
    "run",
    [run for run in STORED if (run / "checkpoints").exists()],
    ids=lambda run: run.parent.name,
)
def test_a_stored_checkpoint_resumes_with_its_replay_and_its_weights(run):
    then = json.loads(next(run.glob("checkpoints/*.json")).read_text())["checkpoint"]
    held = sum(piece["count"] for shard in then["shards"] for piece in shard["pieces"])
    slow = {"learner.learning_rate": 1e-9}
    resumed = qfleet.resume(shutil.copytree(run, "run"), steps=800, settings=slow, quiet=True)
    assert resumed.summary.replay_transitions >= held + 390
    before, after = (qfleet.load(each, latest=True).q_values([1] * 4) for each in (run, resumed))
    np.testing.assert_allclose(after, before, atol=0.02)


@pytest.mark.parametrize(
    ("version", "gap", "shares"), [(1, 0, False), (2, 0, False), (3, 0.7, False), (4, 0.7, True)]
)
def test_a_game_stored_before_a_setting_existed_trains_without_it(tmp_path, version, gap, shares):
    (tmp_path / "config.toml").write_text(f'format = {version}\n[env]\nid = "pong"\n')
    settings = resolve("config.toml", {}).settings
    assert (settings.algorithm.action_gap, settings.network.shared_advantages) == (gap, shares)
