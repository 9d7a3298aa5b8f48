import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qfleet.monitor import history
from qfleet.monitor.curves import MOST_POINTS, thin
from qfleet.monitor.history import History


def line(i, loss):
    return json.dumps({"seconds": 2 * i, "env_steps": 10 * i, "loss": loss, "other": [1]}) + "\n"


def losses(follower, points=100):
    return follower.curves(points)["loss"].values


@given(st.integers(0, 2**32), st.integers(1, 3000), st.integers(10, 200), st.integers(0, 999))
def test_thinning_keeps_real_points_the_ends_and_every_lone_spike(seed, count, most, first):
    values = np.random.default_rng(seed).random(count)
    spikes = np.arange(seed % 7, count, 8 * count // (most - 5) + 1)  # one to a stretch at most
    values[spikes] = (-1) ** np.arange(len(spikes)) * (5 + spikes)
    lines = first + np.arange(count)
    points = np.column_stack([lines, lines * 3, lines * 2, values])
    thinned = thin(points, most)
    kept = thinned[:, 0].astype(int) - first
    assert len(thinned) <= most
    assert np.array_equal(thinned, points[np.unique(kept)])
    assert {0, count - 1, *spikes} <= set(kept)


def test_a_history_read_bit_by_bit_is_the_one_read_at_once_and_stays_small(tmp_path, monkeypatch):
    values = np.random.default_rng(0).normal(size=30_000)
    file = tmp_path / "metrics.jsonl"
    file.write_text("".join(line(i, value) for i, value in enumerate(values.tolist())))
    lines = np.arange(len(values))
    at_once = thin(np.column_stack([lines, lines, lines, values]), 300)[:, -1]
    monkeypatch.setattr(history, "_BLOCK_BYTES", 50_000)
    follower = History(file)
    assert losses(follower, 300) == at_once.tolist()
    assert len(losses(follower, 10**9)) <= MOST_POINTS


@pytest.mark.parametrize(
    "damage",
    [
        '{"seconds": 4, "env_st',
        "\0\0\0",
        "[1]",
        '{"seconds": 1, "env_steps": 1, "loss": NaN}',
        "[" * 9999,
    ],
)
def test_a_torn_line_hides_no_other(tmp_path, damage):
    file = tmp_path / "metrics.jsonl"
    follower = History(file)
    assert losses(follower) == []
    file.write_text(line(0, 5) + line(1, None) + line(2, 4) + damage)
    assert losses(follower) == [5, 4]
    with file.open("a") as more:
        more.write("\n" + line(3, 3))
    assert losses(follower) == losses(History(file)) == [5, 4, 3]


def test_a_half_written_line_counts_once_it_is_whole(tmp_path):
    file, text = tmp_path / "metrics.jsonl", line(0, 5) + line(1, 4)
    follower = History(file)
    for end, seen in [(-9, [5]), (-1, [5, 4]), (None, [5, 4])]:
        file.write_text(text[:end])
        assert losses(follower) == seen


def test_another_run_in_the_same_place_starts_a_new_history(tmp_path):
    file = tmp_path / "metrics.jsonl"
    follower = History(file)
    for values in ([1, 2], [7, 8, 9], [3]):
        file.write_text("".join(map(line, range(len(values)), values, strict=True)))
        assert losses(follower) == values
