import numpy as np
import pytest
from scipy.stats import chisquare

from qfleet.actors.exploration import Persistence, decay, epsilon_greedy, fleet_ranks, ladder
from qfleet.core.settings import ExplorationSettings


def test_epsilon_falls_in_a_line_and_then_stays():
    settings = ExplorationSettings(epsilon_start=1, epsilon_end=0.2, decay_steps=100)
    epsilons = [decay(settings, steps, np.zeros(1))[0] for steps in (0, 25, 100, 10**9)]
    np.testing.assert_allclose(epsilons, [1, 0.8, 0.2, 0.2])


def test_the_ladder_is_ape_xs_over_the_whole_fleet():
    rungs = [ladder(ExplorationSettings(), 0, fleet_ranks(actor, 4, 2)) for actor in range(4)]
    np.testing.assert_allclose(np.sort(np.concatenate(rungs))[::-1], 0.4 ** np.arange(1, 9))


def test_epsilon_greedy_explores_evenly_among_the_actions_that_are_allowed():
    q = np.tile([0.0, 5.0, 1.0, -np.inf], (30_000, 1))
    actions, drawn = epsilon_greedy(q, 0.3, np.random.default_rng(0))
    assert chisquare(np.bincount(actions), [3000, 24_000, 3000]).pvalue > 0.01
    assert set(actions[~drawn]) == {1}


def test_spells_of_one_action_keep_epsilon_as_the_share_of_random_steps_and_obey_masks():
    rng, envs, persistence = np.random.default_rng(0), np.arange(500), Persistence(500, 32)
    q, taken = np.zeros((500, 1000)), []
    q[:, 0] = 1
    for _ in range(200):
        taken.append(persistence.choose(envs, q, 0.2, rng))
    taken = np.array(taken)
    assert (taken[50:] != 0).mean() == pytest.approx(0.2, abs=0.015)
    begins = (taken[:-5] != taken[1:-4]) & (taken[1:-4] != 0)
    assert (taken[4:-1] == taken[1:-4])[begins].mean() == pytest.approx(1 / 4, abs=0.03)
    q[:, 1:] = -np.inf
    assert not persistence.choose(envs, q, 0.2, rng).any()
