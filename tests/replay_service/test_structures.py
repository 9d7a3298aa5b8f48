"""The sum tree and the ring, each against a naive twin."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from qfleet.replay_service.ring import Ring
from qfleet.replay_service.sum_tree import SumTree


@given(st.lists(st.integers(0, 9), min_size=1, max_size=40).filter(any))
def test_the_tree_finds_what_a_running_sum_finds(masses):
    tree, total = SumTree(len(masses)), sum(masses)
    tree[np.arange(len(masses))] = np.array(masses)
    points = np.arange(total) + 0.5
    assert tree.total == total
    assert tree.find(points / total).tolist() == np.cumsum(masses).searchsorted(points).tolist()


def test_the_tree_neither_drifts_nor_finds_an_empty_slot():
    tree, rng = SumTree(1000), np.random.default_rng(0)
    for _ in range(500):
        tree[rng.integers(1000, size=2000)] = 10.0 ** rng.uniform(-12, 12, 2000)
    tree[np.arange(1000)] = 0.0
    tree[np.array([300, 600])] = np.array([1e-9, 2e-9])
    assert math.isclose(tree.total, 3e-9, rel_tol=1e-15)
    assert tree.find(np.array([0.0, 0.3, 0.4, 1.0, 1.0 + 1e-9])).tolist() == [
        300,
        300,
        600,
        600,
        600,
    ]


@given(st.lists(st.tuples(st.integers(1, 20), st.integers(0, 25)), max_size=30))
def test_the_ring_holds_what_a_list_holds(moves):
    ring, everything, first = Ring(first_id=1000), [], 0
    for added, dropped in moves:
        rows = list(range(len(everything), len(everything) + added))
        assert (ring.append(np.array(rows)) - 1000).tolist() == rows
        everything += rows
        kept = min(first + dropped, len(everything))
        assert ring.drop_before(1000 + kept).tolist() == everything[first:kept]
        first = kept
        assert ring[np.arange(ring.start, ring.end)].tolist() == everything[first:]
