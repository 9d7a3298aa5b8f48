import math
import os
import signal
import subprocess
import sys

import gymnasium
import psutil
import pytest
import torch

import qfleet
from qfleet.config.hardware import Hardware
from qfleet.core.policy_file import read_policy
from tests.end_to_end.commands import lines
from tests.envs import Tidy
from tests.machine import ROOT

STORED = ROOT / "tests/stored"


def test_a_run_on_ray_takes_an_id_registered_here_and_leaves_all_as_it_was(capsys, tmp_path):
    def surroundings():
        handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
        return dict(os.environ), handlers, torch.get_num_threads(), psutil.Process().children()

    gymnasium.register("OnlyHere-v0", lambda: Tidy(tmp_path, pay=2.0), disable_env_checker=True)
    before, random_state = surroundings(), torch.get_rng_state()
    run = qfleet.train("OnlyHere-v0", score=6, quiet=True)
    assert (run.summary.state, run.summary.eval_return_mean) == ("finished", 6)
    assert surroundings() == before
    assert torch.equal(torch.get_rng_state(), random_state)
    assert capsys.readouterr().out == ""
    assert list(tmp_path.glob("*.open")) == []


def test_a_replay_that_would_outgrow_memory_fails_early_with_the_capacity_that_fits(monkeypatch):
    monkeypatch.setattr(Hardware, "detect", lambda: Hardware(2, memory_bytes=40 * 2**20))
    monkeypatch.setattr("qfleet.supervision.supervisor._SUMMARY_SECONDS", 0)
    settings = {"runtime": "inline", "replay.warmup": 300, "fleet.envs_per_actor": 1}
    with pytest.raises(qfleet.RunFailedError, match=r"Lower replay\.capacity to"):
        qfleet.train("ms_pacman", updates=100, settings=settings | {"eval.episodes": 1})


def test_an_environments_arguments_reach_a_later_evaluation_unchanged(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    settings = {"runtime": "inline", "env.kwargs.length": math.inf, "eval.max_episode_steps": 4}
    qfleet.train("tests.envs:Counter-v0", steps=8, run_dir="~/run", settings=settings)
    assert read_policy(tmp_path / "run/policy.safetensors").card.env.kwargs == {"length": math.inf}
    scores = qfleet.evaluate("~/run", episodes=2, trust_code=True)
    assert (scores.returns, scores.cut_short) == ([20, 20], 2)


def test_the_best_and_the_last_weights_are_those_that_were_evaluated():
    settings = {"runtime": "inline", "eval.every_steps": 1000, "learner.learning_rate": 0.02}
    run = qfleet.train("CartPole-v1", steps=9000, settings=settings)
    returns = {}
    for line in lines("evaluations.jsonl", run.directory):
        returns.setdefault((line["weights_version"], line["updates"]), []).append(line["return"])
    _, best_updates = max(returns, key=lambda key: (sum(returns[key]), key))
    assert len(returns) > 5
    assert read_policy(run.directory / "policy.safetensors").card.updates == best_updates
    assert read_policy(run.directory / "latest.safetensors").card.updates == run.summary.updates


def test_a_time_limit_ends_the_run():
    run = qfleet.train("CartPole-v1", time="3s", settings={"runtime": "inline"})
    assert run.summary.reason == "reached 3 seconds"
    assert 3 <= run.summary.seconds < 30


def test_loading_starts_no_ray_and_a_shard_loads_no_pytorch():
    def modules_after(code):
        code = f"import sys, qfleet; {code}; print(*sys.modules)"
        return subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert "ray" not in modules_after(f"qfleet.load({str(STORED / 'format-1/cartpole')!r})")
    shard = "import qfleet.runtimes.ray.hosts, qfleet.replay_service.shard, qfleet.cli"
    assert not {"torch", "gymnasium"} & set(modules_after(shard))
