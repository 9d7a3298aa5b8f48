import numpy as np
import pytest
from scipy.stats import chisquare

from qfleet.actors.exploration import (
    Decay,
    Ladder,
    Persistence,
    Situation,
    boltzmann,
    epsilon_greedy,
    fleet_ranks,
)
from qfleet.core.settings import ExplorationSettings


def situation(q, rng, env_steps=0):
    envs = np.arange(len(q))
    return Situation(q, envs, envs / len(q), envs < 0, env_steps, rng, None, None)


def test_boltzmann_draws_in_proportion_to_the_exponential_as_the_temperature_falls():
    settings = ExplorationSettings(temperature_start=8, temperature_end=0.5, decay_steps=100)
    q = np.tile([0, 2 * np.log(3), -np.inf], (20_000, 1))
    actions, metrics = boltzmann(situation(q, np.random.default_rng(0), 50), settings)
    assert metrics == {"temperature": pytest.approx(2)}
    assert chisquare(np.bincount(actions), [5000, 15_000]).pvalue > 0.01


def test_epsilon_falls_in_a_line_and_then_stays():
    settings = ExplorationSettings(
        epsilon_start=1, epsilon_end=0.2, decay_steps=100, decay_after_steps=10
    )
    epsilons = [Decay(settings, 1).epsilon(steps, np.zeros(1))[0] for steps in (5, 35, 110, 10**9)]
    np.testing.assert_allclose(epsilons, [1, 0.8, 0.2, 0.2])


def test_the_ladder_is_ape_xs_over_the_whole_fleet():
    rungs = [
        Ladder(ExplorationSettings(), 2).epsilon(0, fleet_ranks(actor, 4, 2)) for actor in range(4)
    ]
    np.testing.assert_allclose(np.sort(np.concatenate(rungs))[::-1], 0.4 ** np.arange(1, 9))


def test_epsilon_greedy_explores_evenly_among_the_actions_that_are_allowed():
    q = np.tile([0.0, 5.0, 1.0, -np.inf], (30_000, 1))
    actions, drawn = epsilon_greedy(q, 0.3, np.random.default_rng(0))
    assert chisquare(np.bincount(actions), [3000, 24_000, 3000]).pvalue > 0.01
    assert set(actions[~drawn]) == {1}


def test_spells_of_one_action_keep_epsilon_as_the_share_of_random_steps_and_obey_masks():
    rng, persistence = np.random.default_rng(0), Persistence(500, 32)
    q, taken = np.zeros((500, 1000)), []
    q[:, 0] = 1
    for _ in range(200):
        taken.append(persistence.choose(situation(q, rng), 0.2))
    taken = np.array(taken)
    assert (taken[50:] != 0).mean() == pytest.approx(0.2, abs=0.015)
    begins = (taken[:-5] != taken[1:-4]) & (taken[1:-4] != 0)
    assert (taken[4:-1] == taken[1:-4])[begins].mean() == pytest.approx(1 / 4, abs=0.03)
    q[:, 1:] = -np.inf
    assert not persistence.choose(situation(q, rng), 0.2).any()
