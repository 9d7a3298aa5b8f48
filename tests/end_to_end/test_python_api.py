import math
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import gymnasium
import psutil
import pytest
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv

import qfleet
from qfleet.config.hardware import Hardware
from qfleet.core.policy_file import read_policy
from qfleet.runtimes.ray.local import dead_end_proxy
from tests.end_to_end.commands import QFLEET, lines
from tests.envs import Counter, Tidy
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


def test_a_callback_sees_the_figures_and_only_true_stops_the_run(monkeypatch):
    monkeypatch.setattr("qfleet.supervision.supervisor._SUMMARY_SECONDS", 0)
    seen = []

    def watch(summary):
        seen.append(summary)
        return summary.updates >= 100 or "what a logger returns"

    run = qfleet.train("CartPole-v1", callback=watch, settings={"runtime": "inline"})
    assert (run.summary.state, run.summary.reason) == ("stopped", "was stopped by the callback")
    assert 100 <= run.summary.updates < 300
    assert seen[-1] == run.summary
    history = run.history
    assert history["env_steps"][-len(seen) :].tolist() == [each.env_steps for each in seen]
    assert math.isnan(history["loss"][0])
    assert history.evaluations["return_mean"][-1] == pytest.approx(run.summary.eval_return_mean)
    training, _ = run.plot("curves/a.svg").axes[0].lines
    assert training.get_ydata()[-1] == run.summary.return_mean
    assert "Agent steps" in Path("curves/a.svg").read_text()


def test_an_error_in_the_callback_loses_nothing_and_a_lambda_can_be_given_again(monkeypatch):
    monkeypatch.setattr("qfleet.supervision.supervisor._SUMMARY_SECONDS", 0)
    options = {"steps": 4000, "run_dir": "run", "settings": {"runtime": "inline"}}
    with pytest.raises(ZeroDivisionError):
        qfleet.train(lambda: Counter(), callback=lambda s: s.updates and 1 / 0, **options)
    monkeypatch.setattr("qfleet.core.factories.GIVEN", {})  # as in another process
    with pytest.raises(qfleet.BadInputError, match="a callable in the program that trained"):
        qfleet.evaluate("run", trust_code=True)
    assert qfleet.evaluate("run", env=Counter).return_mean == 15
    run = qfleet.train(lambda: Counter(), resume=True, **options)
    assert (run.summary.state, run.summary.env_steps) == ("finished", 4000)
    assert "Resuming from checkpoint" in Path("run/logs/run.log").read_text()


def test_an_instance_is_refused_with_what_to_pass_instead():
    with pytest.raises(qfleet.BadInputError, match="Pass a function or a class"):
        qfleet.train(gymnasium.make("CartPole-v1"))


def test_stable_baselines3_can_evaluate_a_policy():
    policy, env = qfleet.load(STORED / "format-1/cartpole"), gymnasium.make("CartPole-v1")
    (observation, _), own, ended = env.reset(seed=0), 0, False
    while not ended:
        action, _ = policy.predict(observation)
        observation, reward, *ends, _ = env.step(action)
        own, ended = own + reward, any(ends)
    vector = DummyVecEnv([lambda: gymnasium.make("CartPole-v1")])
    vector.seed(0)
    assert evaluate_policy(policy, vector, n_eval_episodes=1, warn=False)[0] == own


SCRIPT = """
import os, sys, gymnasium, qfleet
from tests.envs import Counter

class Mine(Counter):
    def step(self, action):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "3"
        return super().step(action)

gymnasium.register("Mine-v0", Mine)

def make():
    return gymnasium.make("Mine-v0", pay=2.0)
"""
IN_THE_CALLERS_RAY = """
if __name__ == "__main__":
    before = dict(os.environ)
    qfleet.train, __import__("qfleet.runtimes.ray")
    assert dict(os.environ) == before
    import ray
    ray.init("local", num_cpus=1, include_dashboard=False)
    kept = ray.put("the caller's")
    for name in ("first", "second"):
        assert qfleet.train(make, score=6, run_dir=name).summary.eval_return_mean == 6
    assert ray.get(kept) == "the caller's"
"""


def test_a_script_trains_twice_in_a_ray_of_its_own_and_its_factory_is_found_again():
    Path("script.py").write_text(SCRIPT + IN_THE_CALLERS_RAY)
    with socket.socket() as unused:
        local = {name: value or "" for name, value in dead_end_proxy(unused).items()}
        local |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        variables = os.environ | local | {"CUDA_VISIBLE_DEVICES": "3"}
        subprocess.run([sys.executable, "script.py"], env=variables, check=True)
    evaluate = [*QFLEET, "eval", "second", "--trust-code"]
    assert "Mean return 6 " in subprocess.check_output(evaluate, env=variables, text=True)

    Path("script.py").write_text(SCRIPT + "qfleet.train(make)")
    with pytest.raises(qfleet.BadInputError, match="would start a run"):
        qfleet.evaluate("second", trust_code=True)
