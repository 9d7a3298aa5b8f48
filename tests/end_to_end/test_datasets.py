"""Learning from logged data."""

import json
import pickle
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from minari.data_collector import EpisodeBuffer

import qfleet
from qfleet import textbook as tb
from qfleet.config.choices import validate
from qfleet.config.resolve import resolve
from qfleet.core.frames import FrameCodec, FrameTable
from qfleet.datasets.rows import Rows, segments_of
from qfleet.replay_service.transitions import stack_ids
from tests.end_to_end.commands import qfleet as command
from tests.end_to_end.commands import summary
from tests.envs import Loop
from tests.parts import plain
from tests.problems import Door

QUIET = {"quiet": True, "monitor": "off"}
INLINE = {"runtime": "inline", "learner.target_tau": 0.2, "eval.episodes": 2}
EXACT = INLINE | {"algorithm": {"gamma": 0.5, "conservative": 0}, "network.mlp_units": 32}
EXACT |= {"learner.learning_rate": 0.003}


def loop_play():
    return tb.rollouts(gymnasium.make("Loop-v0"), None, 100)


def assert_has_the_loops_values(run):
    q = qfleet.load(run, latest=True).q_values_batch(np.arange(10, 15))
    np.testing.assert_allclose(q, Loop.optimal_q(0.5), rtol=0.05)


def test_an_npz_file_alone_fills_the_shards_through_ray_and_a_resume_no_longer_needs_it():
    tb.Transitions.of(loop_play()).save("my play.npz")
    settings = ["algorithm.gamma=0.5", "algorithm.conservative=0", "learner.target_tau=0.2"]
    options = ["--updates=200", "--shards=3", "--run-dir=run", *(f"--set={s}" for s in settings)]
    done = command("train", "--dataset", "my play.npz", *options)
    assert (done.returncode, done.stderr) == (0, "")
    assert [shard["transitions"] for shard in summary()["shards"]] == [133, 133, 134]
    assert {each["role"] for each in summary()["roles"]} == {"board", "shard", "learner"}
    Path("my play.npz").unlink()
    run = qfleet.resume("run", updates=500, settings={"runtime": "inline"})
    assert (run.summary.env_steps, run.summary.replay_transitions) == (0, 400)
    assert_has_the_loops_values(run)
    with pytest.raises(qfleet.BadInputError, match="--env"):
        qfleet.evaluate(run)


@pytest.mark.filterwarnings("ignore")
def test_a_minari_data_set_is_found_by_its_id_and_never_makes_its_environment(
    monkeypatch, tmp_path
):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    buffers = [
        EpisodeBuffer(
            observations=each.states,
            actions=each.actions,
            rewards=each.rewards,
            terminations=[False] * 4,
            truncations=[False] * 3 + [True],
        )
        for each in loop_play()
    ]
    spaces = {"observation_space": Loop.observation_space, "action_space": Loop.action_space}
    minari.create_dataset_from_buffers("loop/random-v0", buffers, **spaces)
    run = qfleet.train(dataset="loop/random-v0", updates=500, settings=EXACT, **QUIET)
    assert_has_the_loops_values(run)
    assert len(resolve(None, {"replay.dataset": "loop/random-v0"}).data) == 1
    assert len(qfleet.evaluate(run, env="tests.envs:Loop-v0", episodes=2).returns) == 2

    metadata = Path("loop/random-v0/data/metadata.json")
    fields = json.loads(metadata.read_text())
    del fields["action_space"]
    metadata.write_text(json.dumps(fields))
    with pytest.raises(qfleet.BadInputError, match="no `action_space`"):
        qfleet.train(dataset="loop/random-v0")


def test_an_earlier_runs_replay_teaches_a_new_learner_and_seeds_a_new_run():
    first = {"algorithm": {"gamma": 0.5, "n_step": 1}, "runtime": "inline"}
    qfleet.train("tests.envs:Loop-v0", steps=800, run_dir="first", settings=first, **QUIET)
    run = qfleet.train("tests.envs:Loop-v0", dataset="first", updates=500, settings=EXACT, **QUIET)
    assert_has_the_loops_values(run)
    assert (run.summary.replay_transitions, run.summary.last_eval_return_mean > 2) == (800, True)
    seeded = qfleet.train(
        "tests.envs:Loop-v0", dataset="first", actors=1, steps=400, settings=INLINE
    )
    assert (seeded.summary.replay_transitions, seeded.settings.algorithm.conservative) == (1200, 0)
    with pytest.raises(qfleet.BadInputError, match=r"built with algorithm\.gamma at 0\.5"):
        qfleet.train(dataset="first", settings={"algorithm.gamma": 0.9})
    with pytest.raises(qfleet.BadInputError, match="other spaces"):
        qfleet.train("CartPole-v1", dataset="first")


@pytest.mark.parametrize(("weight", "action"), [(None, 1), (0, 0)])
def test_only_a_conservative_learner_keeps_off_an_action_that_the_data_lacks(weight, action):
    """Every logged step costs 1, so an action that was never tried looks best at its first 0."""
    zeros = np.zeros(50, int)
    tb.Transitions(zeros, zeros + 1, zeros - 1, zeros, zeros + 1).save("play.npz")
    settings = (
        INLINE
        | {"network.dueling": False}
        | ({} if weight is None else {"algorithm.conservative": weight})
    )
    run = qfleet.train(dataset="play.npz", updates=150, settings=settings, **QUIET)
    assert qfleet.load(run).act(0) == action


@given(st.sampled_from([1, 3]), st.lists(st.integers(1, 6), min_size=1, max_size=5), st.booleans())
def test_rows_in_any_order_come_out_as_they_went_in_and_runs_share_their_frames(
    stack, lengths, shuffled
):
    rng, spaces, rows = np.random.default_rng(0), plain((2,), "float32", stack=stack), []
    for length in lengths:
        frames = rng.random((length + stack, 2), np.float32)
        stacks = [frames[t : t + stack].reshape(spaces.shape) for t in range(length + 1)]
        rows += [(stacks[t], t % 2, t, stacks[t + 1], t == 3) for t in range(length)]
    order = rng.permutation(len(rows)) if shuffled else range(len(rows))
    columns = [np.array(each) for each in zip(*(rows[i] for i in order), strict=True)]
    [segment] = segments_of(Rows(*columns), Path(), spaces, validate({"algorithm.n_step": 1}))
    table, got = FrameTable(np.arange(len(segment.blocks)), segment.blocks), segment.transitions
    before, after = FrameCodec(spaces).unpack(table, stack_ids(got, stack))
    for own, given_column in zip(
        (before, got["action"], got["reward"], after, got["discount"] == 0), columns, strict=True
    ):
        assert np.array_equal(own, given_column)
    assert shuffled or len(segment.blocks) <= len(rows) + 2 * stack * len(lengths)


GOOD = {
    "observations": np.zeros((4, 4)),
    "actions": np.array([0, 1, 0, 1]),
    "rewards": np.ones((4, 1)),
    "next_observations": np.zeros((4, 4), np.float32),
    "Terminals": np.array([0.0, 0, 0, 1]),
}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"rewards": None}, "no `rewards`"),
        ({"Terminals": None, "dones": np.zeros(4)}, "a time limit is no termination"),
        ({"rewards": np.ones(3)}, r"`rewards` has float64\[3\], not a number for each of 4"),
        ({"rewards": np.full(4, np.nan)}, "`rewards` has a number that is NaN"),
        ({"next_observations": np.zeros((4, 5))}, r"`next_observations` has .* shape \(4, 5\)"),
        ({"observations": np.array([[1], [1, 2], [], []], object)}, "`observations` .* pickled"),
        (
            {"actions": np.array([0, 1, 2, 1])},
            "`actions` has 2 in row 2, and actions go from 0 to 1",
        ),
        ({"actions": np.array([0, 0.5, 0, 1])}, "`actions` has 0.5 in row 1"),
        ({"timeouts": np.arange(4)}, "`truncations` has values other than 0 and 1"),
        ({"terminations": np.zeros(4)}, "has both"),
        ({"observations.a": np.zeros(4)}, "has both"),
    ],
)
def test_a_bad_file_is_refused_with_the_field_named(change, words):
    np.savez("play.npz", **{k: v for k, v in (GOOD | change).items() if v is not None})
    with pytest.raises(qfleet.BadInputError, match=words):
        resolve("CartPole-v1", {"replay.dataset": "play.npz"})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"settings": {"replay.capacity": 3}}, "has 4 transitions, and replay.capacity is 3"),
        ({"steps": 100}, "Use --updates"),
        ({"dataset": "nowhere"}, "There is no data set"),
        ({"dataset": "pickled.npz"}, "not an .npz file"),
        ({"target": None, "dataset": "one-hot.npz"}, "one-hot rows"),
        ({"dataset": None, "actors": 0}, "Add --dataset"),
        ({"target": Door, "dataset": "door.npz"}, "`action_masks` has no rows"),
    ],
)
def test_what_cannot_be_learned_from_is_refused(options, words):
    np.savez("play.npz", **GOOD)
    np.savez("one-hot.npz", **GOOD | {"actions": np.eye(2, dtype=int)[GOOD["actions"]]})
    Path("pickled.npz").write_bytes(pickle.dumps(GOOD))
    tb.Transitions.of(tb.rollouts(Door(), None, 3)).save("door.npz")
    with pytest.raises(qfleet.BadInputError, match=words):
        qfleet.train(**{"target": "CartPole-v1", "dataset": "play.npz"} | options)
    assert not Path("runs").exists()


def test_a_preset_does_not_make_a_run_on_data_play():
    np.savez("play.npz", **GOOD)
    typed = {"replay.dataset": "play.npz", "preset": "double-dqn", "network.torso": "mlp"}
    settings = resolve("CartPole-v1", typed).settings
    assert (settings.fleet.actors, settings.algorithm.conservative) == (0, 1)
    assert resolve("CartPole-v1", typed | {"fleet.actors": 1}).settings.limits.steps


def test_a_policy_from_float64_data_alone_plays_in_a_float32_environment():
    np.savez("play.npz", **GOOD)
    run = qfleet.train(dataset="play.npz", updates=1, settings=INLINE, **QUIET)
    assert qfleet.evaluate(run, env="CartPole-v1", episodes=1).return_mean > 5
    with pytest.raises(qfleet.BadInputError, match="its data's spaces"):
        qfleet.evaluate(run, env="Acrobot-v1")


def test_a_resume_keeps_all_the_data_and_may_begin_or_stop_playing():
    for name in ("play", "other"):
        np.savez(name, **GOOD)
    options = {"run_dir": "run", "resume": True, "settings": INLINE, **QUIET}
    qfleet.train("CartPole-v1", dataset="play.npz", updates=1, **options)
    qfleet.train("CartPole-v1", dataset="./play.npz", updates=2, **options)
    with pytest.raises(qfleet.BadInputError, match=r"replay\.dataset was"):
        qfleet.train("CartPole-v1", dataset="other.npz", updates=3, **options)
    with pytest.raises(qfleet.BadInputError, match="has 4 transitions"):
        qfleet.resume("run", updates=3, settings={"replay.capacity": 3})
    run = qfleet.resume("run", actors=1, steps=64, **QUIET)
    assert (run.summary.replay_transitions, run.settings.algorithm.conservative) == (68, 0)
    run = qfleet.resume("run", actors=0, updates=run.summary.updates + 1, **QUIET)
    assert (run.summary.replay_transitions, run.settings.algorithm.conservative) == (68, 1)
