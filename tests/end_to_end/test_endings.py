"""However a run on Ray ends, it says why, keeps what it can, and leaves no process."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import qfleet
from qfleet.core.policy_file import read_policy
from qfleet.core.processes import is_alive
from qfleet.runtimes.ray import launcher
from qfleet.storage.store import Store
from tests.end_to_end.commands import QFLEET, descendants_with, learning, lines, summary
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


def child_of(process, is_wanted):
    def find():
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            return next(filter(is_wanted, psutil.Process(process.pid).children()), None)

    return wait_until(find)


def spare_of(process):
    """It is the first child to lead a process group."""
    return child_of(process, lambda child: os.getpgid(child.pid) == child.pid)


def test_sigterm_while_ray_starts_is_a_clean_stop():
    with subprocess.Popen([*QFLEET, "train", "CartPole-v1", "--run-dir", "run"]) as process:
        child_of(process, lambda child: child.name() == "gcs_server")
        process.terminate()
    assert (process.returncode, summary()["state"]) == (0, "stopped")


@pytest.mark.parametrize("victim", ["nursery", "command"])
def test_a_kill_while_workers_wait_for_the_nursery_leaves_none_waiting(victim):
    command = [*QFLEET, "train", "CartPole-v1", "--steps=100", "--run-dir=run"]
    with subprocess.Popen(command) as process:
        nursery = spare_of(process)
        nursery.suspend()
        waiting = wait_until(lambda: descendants_with(process, launcher.__file__))
        [folder] = (Path(each).parent for each in waiting[0].cmdline() if each.endswith("/nursery"))
        nursery.resume()  # it has yet to load Ray
        (nursery if victim == "nursery" else process).kill()
    assert (summary()["state"] == "finished") == (victim == "nursery")
    wait_until(lambda: not any(map(is_alive, [nursery, *waiting])), 60)
    assert not folder.exists()


def test_the_spare_does_not_outlive_a_command_that_is_killed_before_it_has_a_job():
    Path("stuck.py").write_text("import time; time.sleep(300)")
    with subprocess.Popen([*QFLEET, "train", "stuck.py:make"]) as process:
        spare = spare_of(process)
        process.kill()
    wait_until(lambda: not is_alive(spare), 60)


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
