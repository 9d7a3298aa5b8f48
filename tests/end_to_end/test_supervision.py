"""Real roles on Ray are killed, frozen, added and retired, and learning goes on."""

import signal
from pathlib import Path

import psutil
import pytest

from tests.end_to_end.commands import learning, lines, qfleet, summary
from tests.machine import wait_until

ROLES = ("actor", "shard", "learner", "evaluator", "board")


def role(name):
    return next((each for each in summary()["roles"] if each["role"] == name), {})


def replaced(name, number):
    """Signals a role, and waits until another has its place and learning has gone on."""
    old = wait_until(lambda: role(name))
    process = psutil.Process(old["pid"])
    process.send_signal(number)
    wait_until(lambda: role(name).get("pid", old["pid"]) != old["pid"])
    then = summary()
    wait_until(lambda: all(summary()[key] > then[key] + 200 for key in ("updates", "env_steps")))
    assert role(name)["restarts"] == old["restarts"] + 1
    wait_until(lambda: not process.is_running(), 30)
    return then


def test_each_kind_of_role_is_replaced_after_a_kill_and_comes_back_with_its_state():
    with learning("--shards=2", "--set=checkpoint.every_seconds=2") as (process, survivors):
        wait_until(lambda: summary()["checkpoint_env_steps"])
        before = summary()
        for name in ROLES:
            then = replaced(name, signal.SIGKILL)
            assert then["replay_transitions"] > 0.9 * before["checkpoint_env_steps"]
            assert then["env_steps"] >= before["env_steps"]
        assert qfleet("stop", "run").returncode == 0
        output, _ = process.communicate()
        assert (process.returncode, summary()["state"], survivors()) == (0, "stopped", [])
    assert [output.count(f"Restarting {name} 0") for name in ROLES] == [1] * 5
    assert (
        min(
            line["updates"]
            for line in lines("metrics.jsonl")
            if line["seconds"] > before["seconds"]
        )
        > 0
    )
    assert lines("evaluations.jsonl")[-1]["updates"] == summary()["updates"]


def test_a_worker_or_a_server_that_is_frozen_is_replaced_and_the_nursery_can_be_lost():
    with learning("--set=fleet.silence_seconds=12"):
        for name in ("learner", "shard"):
            replaced(name, signal.SIGSTOP)
        nursery = psutil.Process(role("actor")["pid"]).parent()
        assert nursery.name() == "nursery"
        nursery.kill()
        replaced("shard", signal.SIGKILL)
    log = Path("run/logs/run.log").read_text()
    assert "learner 0 has been silent" in log
    assert "shard 0 has not answered" in log


def test_scaling_restarts_nothing_and_holds_the_ratio():
    def pids(name):
        return [each["pid"] for each in summary()["roles"] if each["role"] == name]

    replay = ["--set=replay.samples_per_insert=4", "--set=replay.warmup=2000"]
    with learning("--actors=1", *replay) as (process, _):
        learner, [first] = pids("learner"), pids("actor")
        for actors in (4, 2):
            before = pids("actor")
            assert qfleet("scale", "run", "--actors", actors).returncode == 0
            wait_until(lambda n=actors: len(pids("actor")) == n)
        wait_until(lambda: not any(map(psutil.pid_exists, before[2:])))
        refused = qfleet("scale", "run", "--actors=4000")
        assert (refused.returncode, "GiB of memory" in refused.stderr) == (2, True)
        wait_until(lambda: summary()["inserts"] > 15_000)
        assert (pids("learner"), pids("actor")[0]) == (learner, first)
        process.terminate()
        assert process.wait() == 0
    # Actors may lead by two chunks of 500 each, and by three fetches of 480 transitions' worth.
    assert 0 <= summary()["inserts"] - 2000 - summary()["samples"] / 4 <= 2 * 2 * 500 + 3 * 480
    assert "actors = 2" in Path("run/config.toml").read_text()
    assert "not running" in qfleet("stop", "run").stderr


def test_a_redis_with_tls_that_comes_back_empty_is_survived(tls_redis):
    quick = ["--set=runtime=inline", "--set=network.torso=linear"]
    with learning(*quick, "--redis", tls_redis.url) as (process, _):
        for _ in range(2):
            tls_redis.stop()
            wait_until(lambda: "Waiting for the board" in Path("run/logs/run.log").read_text())
            then = summary()
            tls_redis.start()
            wait_until(lambda then=then: summary()["updates"] > then["updates"] + 1000)
        process.terminate()
        assert process.wait() == 0
    steps = [line["env_steps"] for line in lines("metrics.jsonl")]
    assert steps == sorted(steps)
    assert summary()["replay_ratio"] == pytest.approx(8, rel=0.05)
    assert {each["restarts"] for each in summary()["roles"]} == {0}


def test_an_environment_that_fails_now_and_then_costs_only_its_actor():
    settings = ["env.kwargs.fault=raise", "runtime=inline", "replay.warmup=500"]
    done = qfleet(
        "train",
        "tests.envs:Fragile-v0",
        "--steps=1500",
        "--run-dir=run",
        *(f"--set={s}" for s in settings),
    )
    assert (done.returncode, summary()["env_steps"] >= 1500) == (0, True)
    assert [each["restarts"] > 0 for each in summary()["roles"]] == [True, False, False, False]
