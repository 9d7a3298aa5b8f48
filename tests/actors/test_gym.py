"""How users' environments are found, probed, read and stepped."""

import importlib
import sys
import threading
import time
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box
from gymnasium.wrappers import FrameStackObservation

from qfleet.actors.gym_spaces import read_parts
from qfleet.actors.tasks import find_task, names_code
from qfleet.config.choices import validate
from qfleet.core.errors import BadInputError
from qfleet.core.factories import load, name_of
from qfleet.core.settings import EnvSettings
from tests.envs import Counter as Counting
from tests.problems import Gamble, Licensed


def task(name, patience=None, settings=None, **kwargs):
    name = name if ":" in name else f"tests.problems:{name}"
    return find_task(EnvSettings(id=name, kwargs=kwargs, **settings or {}), patience)


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("raises", r"ConnectionError: no simulator is listening\n.*problems\.py, line"),
        ("one instance", "the same Endless twice"),
        ("nothing", "NoneType, which is not a gymnasium.Env"),
        ("vector", "returns one gymnasium.Env"),
        ("old reset", "old Gym API"),
        ("no seed", "old Gym API"),
        ("empty mask", "allows no action"),
        ("short mask", r"action_mask of shape \(1,\), not \(2,\)"),
        ("text", "cannot be learned from: Text"),
        ("changing text", "under 'goal': text that changes"),
        ("unknown state", "observation of 2, and its space goes from 0 to 1"),
        ("fraction", "0.5, which uint8 cannot hold"),
        ("many states", "1,000,000,000 categories"),
        ("many actions", "1,099,511,627,776 joint actions, and the limit is 16,384"),
    ],
)
def test_an_environment_that_cannot_work_is_named_with_the_cause(kind, words):
    with pytest.raises(BadInputError, match=f"(?s)tests.problems:unfit.*{words}"):
        task("unfit", kind=kind)


FAULTS = {
    "shape": r"shape \(1,\), not \(2,\)",
    "nan": "observation that is NaN",
    "reward": "reward that is NaN or infinite",
    "no reward": "reward that is not one number: None",
    "late mask": "action_mask now",
}


@pytest.mark.parametrize(
    ("fault", "at", "words"),
    [
        *((fault, 50, words) for fault, words in FAULTS.items()),
        ("bounds", 50, "is 5, and the space goes from 0 to 1"),
        ("old api", 1, "old Gym API"),
        ("raise", 1, "the simulator's own words"),
    ],
)
def test_the_probe_finds_a_fault_in_the_first_steps(fault, at, words):
    with pytest.raises(BadInputError, match=f"(?s)tests.problems:Endless.*{words}"):
        task("Endless", fault=fault, at=at)


@pytest.mark.parametrize("threads", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_later_fault_never_reaches_replay(fault, threads):
    later = task("Endless", settings={"threads": threads}, fault=fault, at=150)
    with closing(later.open(range(1))) as envs:
        envs.reset(np.zeros(1, int))
        for _ in range(149):
            envs.send(np.zeros(1, int))
            envs.receive()
        envs.send(np.zeros(1, int))
        with pytest.raises(BadInputError, match=f"Endless gave .*{FAULTS[fault]}"):
            envs.receive()


def test_the_bounds_of_a_box_need_not_be_checked():
    unchecked = task("Endless", settings={"check_bounds": False}, fault="bounds")
    assert unchecked.spaces.shape == (2,)


@pytest.mark.parametrize(
    ("fault", "patience", "words"),
    [("segfault", 60, "Segmentation fault"), ("hang", 1, "has hung")],
)
def test_a_crash_or_a_hang_in_the_probe_costs_only_the_probe(fault, patience, words):
    with pytest.raises(BadInputError, match=f"(?s)Endless.*{words}"):
        task("Endless", patience, fault=fault)


@pytest.mark.parametrize("fault", ["segfault", "raise"])
def test_a_fragile_simulator_is_not_refused_for_failing_after_its_first_step(fault):
    assert task("Endless", 60, fault=fault, at=30).spaces.actions.count == 2


@pytest.mark.parametrize(
    ("shape", "dtype", "kind", "layout"),
    [
        ((84, 84, 4), "uint8", "image", "hwc"),
        ((4, 84, 84), "uint8", "image", "chw"),
        ((3, 40, 60), "float32", "image", "chw"),
        ((4, 60, 40, 3), "uint8", "image", "hwc"),
        ((40, 40), "float32", "image", "hw"),
        ((10, 10, 10), "bool", "grid", "hwc"),
        ((6, 10, 10), "bool", "grid", "chw"),
        ((8, 8, 111), "bool", "grid", "hwc"),
        ((6, 7), "int8", "grid", "hw"),
        ((5, 5), "float32", "vector", None),  # a table of features
        ((3, 3, 2), "int8", "vector", None),
    ],
)
def test_pictures_and_grids_are_told_by_their_shape(shape, dtype, kind, layout):
    [part], _, _ = read_parts(Box(0, 1, shape, np.dtype(dtype)), None)
    assert (part.kind, part.layout) == (kind, layout)


@pytest.mark.parametrize("high", [np.inf, 1e9, np.tile(np.arange(1.0, 41), (60, 1))])
def test_a_table_with_columns_of_any_size_is_no_picture(high):
    assert read_parts(Box(0, high, (60, 40), np.float64), None)[0][0].kind == "vector"


def test_a_callable_that_is_defined_anew_leaves_earlier_runs_their_own(monkeypatch):
    names = []
    for kind in (Counting, Gamble):
        make = type("Make", (kind,), {"__module__": "tests.problems"})
        monkeypatch.setattr("tests.problems.Make", make, raising=False)
        names.append(name_of(make))
    assert [load(name).__base__ for name in names] == [Counting, Gamble]


def test_an_index_that_is_bound_stays_and_arguments_must_survive_being_stored(tmp_path):
    assert not task(name_of(partial(Licensed, index=7, folder=tmp_path))).traits.indexed
    with pytest.raises(BadInputError, match=r"goal is \(2, 0\).*partial"):
        validate({"env.kwargs.goal": (2, 0)})


def test_ids_of_any_kind_and_a_packages_own_data_reach_another_process(monkeypatch, tmp_path):
    Path("atlas").mkdir()
    Path("atlas/size.txt").write_text("8x8")
    Path("atlas/__init__.py").write_text(
        "import gymnasium, importlib.resources\n"
        "size = lambda: (importlib.resources.files('atlas') / 'size.txt').read_text()\n"
        "def make(): return gymnasium.make('Inner-v0', map_name=size())"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("__main__.make", importlib.import_module("atlas").make, raising=False)
    for name, entry in (
        ("Inner", "gymnasium.envs.toy_text:FrozenLakeEnv"),
        ("Outer", "__main__:make"),
    ):
        monkeypatch.setitem(gymnasium.registry, f"{name}-v0", EnvSpec(f"{name}-v0", entry))
    assert find_task(EnvSettings(id="Outer-v0"), 60).spaces.parts[0].counts == (64,)


def test_two_folders_with_a_neighbour_of_one_name_are_never_confused(monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    for folder in ("first", "second"):
        Path(folder).mkdir()
        Path(folder, "shared_name.py").write_text("from tests.problems import Gamble")
        Path(folder, "entry.py").write_text("from shared_name import Gamble")
    task("first/entry.py:Gamble")
    with pytest.raises(BadInputError, match="already has another"):
        task("second/entry.py:Gamble")


@pytest.mark.parametrize("length", [1, 2, 5])
def test_stacks_are_gymnasiums_even_where_an_episode_is_shorter_than_one(length):
    twin = FrameStackObservation(Counting(length), 3)
    twin.env = gymnasium.wrappers.TransformObservation(twin.env, np.copy, None)
    stacked = task("tests.envs:Counter", settings={"frame_stack": 3}, length=length)
    with closing(stacked.open(range(1))) as envs:
        assert envs.reset(np.zeros(1, int))[0].tolist() == twin.reset()[0].tolist()
        for _ in range(12):
            envs.send(np.zeros(1, int))
            outcome, (successor, _, ended, *_) = envs.receive(), twin.step(0)
            assert outcome.successor[0].tolist() == successor.tolist()
            assert (
                outcome.observation[0].tolist()
                == (twin.reset()[0] if ended else successor).tolist()
            )


def test_a_time_limit_may_also_be_longer_than_the_registered_one():
    longer = find_task(EnvSettings(id="MountainCar-v0", max_episode_steps=300))
    assert (longer.traits.max_episode_steps, longer.traits.solved_score) == (300, None)
    pong = find_task(EnvSettings(id="pong", max_episode_steps=5, frame_stack=1))
    with closing(pong.open(range(2))) as envs:
        assert envs.reset(np.arange(2)).shape == (2, 84, 84)
        ends = [envs.send(np.zeros(2, int)) or envs.receive().ended[0] for _ in range(6)]
    assert ends == [False] * 4 + [True, False]


def test_one_slow_environment_does_not_hold_up_the_others(tmp_path):
    licensed, steps = task("Licensed", folder=str(tmp_path), slow_index=5), Counter()
    with closing(licensed.open(range(4, 8))) as envs:
        ready = envs.reset(np.arange(4))
        while min(steps[env] for env in (0, 2, 3)) < 20:
            envs.send(np.zeros(len(ready), int))
            steps.update((ready := envs.receive().envs).tolist())
        assert steps[1] == 0
    assert list(tmp_path.glob("*.seat")) == []


def test_one_that_hangs_is_found_though_the_others_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr("qfleet.actors.gym_vectors._CLOSING_SECONDS", 0)
    licensed = task("Licensed", folder=str(tmp_path), slow_index=1)

    def play(envs, ready):
        while True:
            envs.send(np.zeros(len(ready), int))
            ready = envs.receive().envs

    with closing(licensed.open(range(3), 0.2)) as envs, pytest.raises(TimeoutError, match="hung"):
        play(envs, envs.reset(np.arange(3)))


def test_an_instance_stays_on_one_thread():
    threads = set()

    class Bound(Counting):
        def __getattribute__(self, name):
            threads.add(threading.get_ident())
            return super().__getattribute__(name)

    gymnasium.register("Bound-v0", Bound)
    bound = find_task(EnvSettings(id="Bound-v0", threads=True))
    threads.clear()
    with closing(bound.open(range(1))) as envs:
        envs.reset(np.zeros(1, int))
        envs.send(np.zeros(1, int))
        envs.receive()
    del gymnasium.registry["Bound-v0"]
    assert len(threads - {threading.get_ident()}) == len(threads) == 1


def test_a_file_imports_its_neighbours_hides_no_module_and_is_read_anew_once_edited(monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    Path("my envs/pack").mkdir(parents=True)
    Path("my envs/pack/__init__.py").touch()
    Path("my envs/pack/sizes.py").write_text("ACTIONS = 3")
    for more in (0, 1):
        Path("my envs/pack/time.py").write_text(
            "\ufefffrom gymnasium.spaces import Discrete\r\nfrom .sizes import ACTIONS\r\n"
            "from tests.problems import Endless\r\n"
            f"class Make(Endless): action_space = Discrete(ACTIONS + {more})\r\n",
            encoding="utf-8",
        )
        found = task("my envs/pack/time.py:Make", 60 * more)
        assert found.name == f"{Path.cwd()}/my envs/pack/time.py:Make"
        assert found.spaces.actions.count == 3 + more
    assert sys.modules["time"] is time


def test_an_installed_packages_plug_in_registers_its_ids(monkeypatch, tmp_path):
    Path("toys-1.dist-info").mkdir()
    Path("toys-1.dist-info/METADATA").write_text("Name: toys\nVersion: 1")
    Path("toys-1.dist-info/entry_points.txt").write_text("[gymnasium.envs]\nToys = toys:register")
    Path("toys.py").write_text(
        "import gymnasium\n"
        "def register(): gymnasium.register('Toys/Top-v0', 'tests.problems:Gamble')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert names_code("Toys/Top-v0")
    assert find_task(EnvSettings(id="toys/top-v0")).name == "Toys/Top-v0"
    del gymnasium.registry["Toys/Top-v0"]
