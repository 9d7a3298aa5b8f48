"""However a run on Ray ends, it says why, keeps what it can, and leaves no process."""

import signal
import subprocess
from pathlib import Path

import psutil
import pytest

import qfleet
from qfleet.core.policy_file import read_policy
from qfleet.storage.store import Store
from tests.end_to_end.commands import QFLEET, learning, lines, summary
from tests.end_to_end.commands import qfleet as command
from tests.machine import wait_until


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 0)])
def test_a_signal_ends_the_run_with_the_last_weights_saved_and_evaluated(number, status):
    """As under a scheduler, every process gets it. As with `| tee`, nobody reads the output."""
    with learning() as (process, survivors):
        process.stdout.close()
        for member in [*survivors(), process]:
            member.send_signal(number)
        errors = process.stderr.read()
        assert (process.wait(), survivors()) == (status, [])
    assert "Traceback" not in errors
    assert summary()["state"] == "stopped"
    assert lines("evaluations.jsonl")[-1]["updates"] == summary()["updates"]
    checkpoint = next(Store.local(Path("run/checkpoints")).manifests())
    assert checkpoint.totals.counts["updates"] == summary()["updates"]
    assert (
        sum(piece.count for piece in checkpoint.shards[0].pieces) == summary()["replay_transitions"]
    )
    assert qfleet.load("run", latest=True).act([0, 0, 0, 0]) in (0, 1)


def test_a_second_ctrl_c_ends_a_long_last_evaluation_and_the_weights_are_already_saved():
    endless = ["--set=eval.episodes=1M", "--set=eval.every_steps=1e12", "--set=runtime=inline"]
    with learning(*endless) as (process, _):
        latest = Path("run/latest.safetensors")
        before = wait_until(lambda: latest.exists() and latest.read_bytes())
        process.send_signal(signal.SIGINT)
        wait_until(lambda: latest.read_bytes() != before)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert summary()["state"] == "stopped"
    assert read_policy(latest).card.updates == summary()["updates"]


def test_sigterm_while_ray_starts_is_a_clean_stop():
    with subprocess.Popen([*QFLEET, "train", "CartPole-v1", "--run-dir", "run"]) as process:
        wait_until(lambda: summary() and psutil.Process(process.pid).children())
        process.terminate()
    assert (process.returncode, summary()["state"]) == (0, "stopped")


def test_no_role_outlives_a_command_that_is_killed():
    with learning() as (process, survivors):
        assert len(survivors()) >= 5
        process.kill()
        wait_until(lambda: not survivors(), 60)


@pytest.mark.parametrize(
    ("fault", "runtime", "words"),
    [
        ("raise", "ray", "ZeroDivisionError: the simulator's own words"),
        ("raise", "inline", "ZeroDivisionError: the simulator's own words"),
        ("segfault", "ray", "Segmentation fault"),
    ],
)
def test_an_environment_that_keeps_failing_fails_the_run_with_its_own_traceback(
    fault, runtime, words
):
    settings = ["--set", f"env.kwargs.fault={fault}", "--set", f"runtime={runtime}"]
    settings += ["--set", "fleet.max_restarts=1"]
    done = command("train", "tests.envs:Fragile-v0", "--run-dir", "run", *settings)
    assert done.returncode == 1
    for text in (done.stderr, summary()["reason"]):
        assert "actor 0 has failed 2 times in a row" in text
        assert "envs.py" in text
        assert words in text
