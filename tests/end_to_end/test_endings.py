"""However a run on Ray ends, it says why, keeps what it can, and leaves no process."""

import os
import signal

import pytest

import qfleet
from tests.end_to_end.commands import learning, lines, pid_of, summary
from tests.end_to_end.commands import qfleet as command
from tests.machine import wait_until


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGTERM, 0)],
    ids=["Ctrl-C", "SIGTERM"],
)
def test_a_signal_ends_the_run_with_the_last_weights_saved_and_evaluated(send, number, status):
    with learning() as (process, survivors):
        send(process.pid, number)
        _, errors = process.communicate()
        assert (process.returncode, survivors()) == (status, [])
    assert "Traceback" not in errors
    assert summary()["state"] == "stopped"
    assert lines("evaluations.jsonl")[-1]["updates"] == summary()["updates"]
    assert qfleet.load("run", latest=True).act([0, 0, 0, 0]) in (0, 1)


def test_sigterm_to_the_whole_process_group_still_leaves_weights():
    with learning() as (process, survivors):
        os.killpg(process.pid, signal.SIGTERM)
        process.communicate()
        assert (process.returncode, summary()["state"]) == (0, "stopped")
        wait_until(lambda: not survivors(), 30)
    assert qfleet.load("run").act([0, 0, 0, 0]) in (0, 1)


def test_no_role_outlives_a_command_that_is_killed():
    with learning() as (process, survivors):
        assert len(survivors()) >= 5
        process.kill()
        wait_until(lambda: not survivors(), 60)


@pytest.mark.parametrize("role", ["actor", "shard", "learner", "evaluator"])
def test_a_role_that_dies_fails_the_run_at_once(role):
    with learning() as (process, survivors):
        os.kill(pid_of(role), signal.SIGKILL)
        _, errors = process.communicate(timeout=30)
        assert (process.returncode, survivors()) == (1, [])
    assert f"The run failed: {role} 0 died" in errors
    assert summary()["state"] == "failed"


@pytest.mark.parametrize(("role", "words"), [("actor", "been silent"), ("shard", "not answered")])
def test_a_role_that_hangs_fails_the_run(role, words):
    with learning("--set", "fleet.silence_seconds=20") as (process, survivors):
        os.kill(pid_of(role), signal.SIGSTOP)
        _, errors = process.communicate(timeout=90)
        assert (process.returncode, survivors()) == (1, [])
    assert f"{role} 0 has {words}" in errors


@pytest.mark.parametrize(
    ("fault", "runtime", "words"),
    [
        ("raise", "ray", "ZeroDivisionError: the simulator's own words"),
        ("raise", "inline", "ZeroDivisionError: the simulator's own words"),
        ("segfault", "ray", "Segmentation fault"),
    ],
)
def test_an_environments_fault_is_shown_with_its_own_traceback(fault, runtime, words):
    settings = ["--set", f"env.kwargs.fault={fault}", "--set", f"runtime={runtime}"]
    done = command("train", "tests.envs:Fragile-v0", "--run-dir", "run", *settings)
    assert done.returncode == 1
    for text in (done.stderr, summary()["reason"]):
        assert "actor 0" in text
        assert "envs.py" in text
        assert words in text
