"""From an actor's steps, through chunks and a shard, to what the learner sees."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qfleet.actors.chunk_writer import ChunkWriter
from qfleet.actors.environments import Outcome
from qfleet.core.experience import STEP
from qfleet.core.frames import FrameCodec, FrameTable
from qfleet.core.settings import AlgorithmSettings
from qfleet.replay_service.transitions import build_transitions, stack_ids
from tests.parts import plain


def three_steps(n_step, stop_at_exploration=False, **flags):
    steps = np.zeros(3, STEP)
    steps["frame"], steps["reward"], steps["starts"] = [0, 1, 2], [1, 2, 4], True
    steps["last"][2] = True
    for name, index in flags.items():
        steps[name][index] = True
    algorithm = AlgorithmSettings(gamma=0.5, n_step=n_step, stop_at_exploration=stop_at_exploration)
    return build_transitions(steps, algorithm)[["reward", "discount", "next_frame"]].tolist()


def test_termination_makes_the_discount_zero():
    assert three_steps(2, terminal=2) == [(2, 0.25, 2), (4, 0, 3), (4, 0, 3)]


def test_truncation_shortens_n_and_bootstraps_from_the_final_observation():
    assert three_steps(3) == [(3, 0.125, 3), (4, 0.25, 3), (4, 0.5, 3)]


def test_a_return_can_stop_before_an_exploratory_action():
    assert three_steps(3, True, exploratory=1) == [(1, 0.5, 1), (4, 0.25, 3), (4, 0.5, 3)]


def random_play(spaces, envs, length, end_chance, rng):
    """Outcomes in which every frame differs, and a reset's padding is random too."""

    def fresh(frames):
        return rng.integers(256, size=(envs, frames, *spaces.frame_shape)).astype(spaces.dtype)

    observation = fresh(spaces.stack)
    for _ in range(length):
        successor = np.concatenate([observation[:, 1:], fresh(1)], axis=1)
        ended = rng.random(envs) < end_chance
        terminal = rng.random(envs) < np.where(ended, 0.5, 0.05)  # a lost life ends no episode
        following = successor.copy()
        following[ended] = fresh(spaces.stack)[ended]
        before, *after = (
            o.reshape(envs, *spaces.shape) for o in (observation, successor, following)
        )
        outcome = Outcome(np.arange(envs), rng.integers(-9, 9, envs), terminal, ended, *after)
        yield before, rng.integers(5, size=envs), rng.random(envs) < 0.3, outcome
        observation = following


def in_step_or_not(play, in_step):
    """The same play, where only some environments may answer at each turn, in any order."""
    rng, times = np.random.default_rng(0), np.zeros(len(play[0][0]), int)
    while len(envs := np.flatnonzero(times < len(play))):
        envs = envs if in_step else rng.permutation(envs)[: rng.integers(len(envs)) + 1]
        rows = []
        for env in envs:
            _, action, exploratory, outcome = play[times[env]]
            rows.append([each[env] for each in (action, exploratory, *vars(outcome).values())])
        action, exploratory, *fields = map(np.array, zip(*rows, strict=True))
        yield action, exploratory, Outcome(*fields)
        times[envs] += 1


def naive_transition(play, env, start, algorithm):
    reward, discount = 0.0, 1.0
    for t in range(start, start + algorithm.n_step):
        _, _, exploratory, outcome = play[t]
        if t > start and exploratory[env] and algorithm.stop_at_exploration:
            break
        reward += discount * outcome.reward[env]
        discount *= 0 if outcome.terminal[env] else algorithm.gamma
        successor = outcome.successor[env]
        if outcome.terminal[env] or outcome.ended[env]:
            break
    observation, action, _, _ = play[start]
    return observation[env].tobytes(), action[env], reward, discount, successor.tobytes()


@settings(max_examples=150)
@given(
    frame_shape=st.sampled_from([(8,), (32, 32)]),
    stack=st.sampled_from([1, 4]),
    envs=st.integers(1, 3),
    chunk_steps=st.integers(1, 9),
    n_step=st.integers(1, 6),
    stop_at_exploration=st.booleans(),
    end_chance=st.sampled_from([0, 0.15, 1]),
    in_step=st.booleans(),
    early_cuts=st.sets(st.integers(0, 29), max_size=3),
)
def test_every_transition_arrives_once_just_as_a_naive_twin_builds_it(
    frame_shape,
    stack,
    envs,
    chunk_steps,
    n_step,
    stop_at_exploration,
    end_chance,
    in_step,
    early_cuts,
):
    spaces = plain(frame_shape, "uint8", 5, stack)
    algorithm = AlgorithmSettings(gamma=0.5, n_step=n_step, stop_at_exploration=stop_at_exploration)
    play = list(random_play(spaces, envs, 30, end_chance, np.random.default_rng(n_step)))
    writer, seen = ChunkWriter(spaces, play[0][0], chunk_steps, n_step), []
    turns = list(in_step_or_not(play, in_step))
    for t, (action, exploratory, outcome) in enumerate(turns):
        writer.append(action, exploratory, outcome.reward, outcome)
        if (writer.full or t in early_cuts or t == len(turns) - 1) and (chunk := writer.cut()):
            rows = build_transitions(chunk.steps, algorithm)
            table = FrameTable(np.arange(len(chunk.blocks)), chunk.blocks)  # this chunk alone
            s, next_s = FrameCodec(spaces).unpack(table, stack_ids(rows, stack))
            columns = rows["action"], rows["reward"], rows["discount"]
            seen += zip(
                map(np.ndarray.tobytes, s), *columns, map(np.ndarray.tobytes, next_s), strict=True
            )

    starts = range(30 - (n_step - 1))
    expected = [naive_transition(play, env, t, algorithm) for env in range(envs) for t in starts]
    assert sorted(seen) == sorted(expected)


@pytest.mark.parametrize("n_step", [1, 5])
def test_only_the_frames_at_a_chunks_edges_are_stored_twice(n_step):
    spaces = plain((8,), "uint8", 5, stack=4)
    play = list(random_play(spaces, 1, 200, 0, np.random.default_rng(0)))
    writer, sizes = ChunkWriter(spaces, play[0][0], 64, n_step), []
    for _, action, exploratory, outcome in play:
        writer.append(action, exploratory, outcome.reward, outcome)
        if writer.full:
            sizes.append(len(writer.cut().blocks))
    assert sizes == [64 + 3 + n_step] * 3  # three frames of history, and n to look ahead
