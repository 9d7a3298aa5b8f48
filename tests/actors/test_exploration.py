import numpy as np
from scipy.stats import chisquare

from qfleet.actors.exploration import decay, epsilon_greedy, fleet_ranks, ladder
from qfleet.core.settings import ExplorationSettings


def test_epsilon_falls_in_a_line_and_then_stays():
    settings = ExplorationSettings(epsilon_start=1, epsilon_end=0.2, decay_steps=100)
    epsilons = [decay(settings, steps, np.zeros(1))[0] for steps in (0, 25, 100, 10**9)]
    np.testing.assert_allclose(epsilons, [1, 0.8, 0.2, 0.2])


def test_the_ladder_is_ape_xs_over_the_whole_fleet():
    rungs = [ladder(ExplorationSettings(), 0, fleet_ranks(actor, 4, 2)) for actor in range(4)]
    np.testing.assert_allclose(np.sort(np.concatenate(rungs))[::-1], 0.4 ** np.arange(1, 9))


def test_epsilon_greedy_explores_evenly_and_marks_only_other_actions_as_exploratory():
    q = np.tile([0.0, 5.0, 1.0], (30_000, 1))
    actions, exploratory = epsilon_greedy(q, 0.3, np.random.default_rng(0))
    assert chisquare(np.bincount(actions), [3000, 24_000, 3000]).pvalue > 0.01
    assert (exploratory == (actions != 1)).all()
