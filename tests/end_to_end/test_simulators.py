"""Simulators that wait, that need a licence, or that print without end."""

import gc
import shutil
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest

import qfleet
from qfleet.config.choices import flatten
from qfleet.config.resolve import resolve, with_actors
from qfleet.core.processes import is_alive
from tests.end_to_end.commands import qfleet as command
from tests.parts import TWO_CORES
from tests.problems import Endless, Licensed


def planned(target, **settings):
    return resolve(f"tests.problems:{target}", flatten(settings), TWO_CORES)


def test_one_that_waits_gets_many_instances_and_one_that_works_gets_every_core():
    waits = planned("Endless", env={"kwargs": {"sleep": 0.05}}).settings
    assert (waits.env.threads, waits.fleet.actors, waits.fleet.envs_per_actor) == (True, 1, 64)
    works = planned("Endless", env={"kwargs": {"work": 0.016}}).settings
    assert (works.fleet.actors, works.replay.samples_per_insert) == (2, 4 * 16)


def test_a_slow_garbage_collection_does_not_make_a_cheap_one_look_slow():
    class Littering(Endless):
        def step(self, action):
            if self.steps == 50:
                gc.callbacks.append(slowly)
                self.litter = [[] for _ in range(10_000)]
                gc.callbacks.remove(slowly)
            return super().step(action)

    def slowly(phase, info):
        time.sleep(0.1)

    gymnasium.register("Littering-v0", Littering)
    assert resolve("Littering-v0", {"runtime": "inline"}).task.traits.waiting_seconds == 0


def test_one_stall_does_not_make_a_cheap_one_look_slow():
    class Stalling(Endless):
        def step(self, action):
            time.sleep(0.3 * (self.steps == 50))
            return super().step(action)

    gymnasium.register("Stalling-v0", Stalling)
    assert resolve("Stalling-v0", {"runtime": "inline"}).task.traits.waiting_seconds == 0


@pytest.mark.parametrize(("seats", "actors"), [(1, None), (7, 2)])
def test_each_instance_has_an_index_of_its_own_below_the_cap(tmp_path, seats, actors):
    """A seat that is taken twice, or one too many, would fail the run."""
    settings = {
        "env": {"max_instances": seats, "max_episode_steps": 5},
        "replay.warmup": 200,
        "fleet.max_restarts": 0,
    }
    run = qfleet.train(
        lambda index: Licensed(index, tmp_path, seats), steps=600, actors=actors, settings=settings
    )
    assert (run.summary.eval_return_mean, run.summary.updates > 0) == (5, True)
    assert qfleet.evaluate(run, episodes=3).returns == [5] * 3
    assert sorted(int(file.stem) for file in tmp_path.glob("*.had")) == list(range(seats))
    assert list(tmp_path.glob("*.seat")) == []


FORKED = """
import os, subprocess, numpy, psutil, ray, torch
from tests.problems import Endless

def make():
    assert not torch.cuda._is_in_bad_fork()  # which PyTorch tells even with no GPU
    assert subprocess.call(["sh", "-c", "exit 3"]) == 3
    if ray.is_initialized():  # so not in the probe
        assert psutil.Process().parent().num_threads() == 1
        daemon = ["sh", "-c", "sleep 300 >&- & echo $!"]
        pid = int(subprocess.check_output(daemon, start_new_session=True))
        with open(f"{os.getpid()}.seen", "a") as file:
            print(pid, numpy.random.random(), file=file)
    return Endless()
"""


@pytest.mark.parametrize("by_command", [False, True])
def test_roles_that_are_forks_behave_as_new_processes_and_leave_no_daemon(
    tmp_path, monkeypatch, by_command
):
    Path("forked.py").write_text(FORKED)
    if by_command:  # whose nursery is a fork too
        options = ["--steps=100", "--actors=2", "--set=env.max_episode_steps=5"]
        done = command("train", "forked.py:make", *options)
        assert (done.returncode, done.stderr) == (0, "")
    else:
        monkeypatch.setattr(sys, "path", [*sys.path, tmp_path])  # a Path, as scripts often add
        qfleet.train("forked.py:make", steps=100, actors=2, settings={"env.max_episode_steps": 5})
    seen = [np.loadtxt(file, ndmin=2) for file in tmp_path.glob("*.seen")]
    assert len({rows[0, 1] for rows in seen}) == 3  # two actors and the evaluator
    pids = [int(pid) for rows in seen for pid in rows[:, 0]]
    assert not any(is_alive(each) for each in psutil.process_iter() if each.pid in pids)


NEEDS_A_LIBRARY = """
import ctypes, os
from tests.problems import Endless

os.environ["LD_LIBRARY_PATH"] = os.path.abspath("libraries")

def make():
    ctypes.CDLL("libsimulator.so")
    return Endless()
"""


def test_roles_find_a_library_by_the_path_that_the_environments_file_sets():
    Path("libraries").mkdir()
    shutil.copy(psutil._psutil_linux.__file__, "libraries/libsimulator.so")  # any will do
    Path("sim.py").write_text(NEEDS_A_LIBRARY)
    done = command("train", "sim.py:make", "--steps=100", "--set=env.max_episode_steps=5")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_fleet_that_would_pass_the_cap_is_refused():
    job = planned("Endless", env={"max_instances": 4})
    with pytest.raises(qfleet.BadInputError, match="max_instances is 4, and the run would open 7"):
        with_actors(job, 2)
    with pytest.raises(qfleet.BadInputError, match="Leave out --score"):
        planned("Endless", env={"max_instances": 1}, limits={"score": 1})


def test_logs_stay_bounded(monkeypatch):
    monkeypatch.setattr("qfleet.run_directory._MOST_LOG_BYTES", 1000)

    def chatter(summary):
        with Path("run/logs/actor-0.log").open("a") as log:
            log.write("old\n" * 1000 + "the newest line\n")

    monkeypatch.setattr("qfleet.supervision.supervisor._SUMMARY_SECONDS", 0)
    settings = {"runtime": "inline", "eval.max_episode_steps": 1}
    qfleet.train(Endless, steps=3000, run_dir="run", settings=settings, callback=chatter)
    assert Path("run/logs/actor-0.log").stat().st_size < 10_000
    kept = Path("run/logs/actor-0.log.old").read_text()
    assert (len(kept), kept.endswith("the newest line\n")) == (500, True)
