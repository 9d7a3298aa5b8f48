"""The worked examples are the first lecture's, and Sutton and Barto's."""

import numpy as np
import pytest

from qfleet import BadInputError
from qfleet import textbook as tb
from qfleet.textbook.prediction import first_visits

BAIRD, GROUPS = tb.Baird(), tb.Aggregation(1000, 10)
FIRST_WEIGHTS = [1, 1, 1, 1, 1, 1, 10, 1]


@pytest.fixture(scope="module")
def walk():
    env = tb.RandomWalk()
    return tb.Model.of(env), tb.rollouts(env, None, 1500)


def test_one_monte_carlo_update():
    w = tb.monte_carlo([tb.Episode([0, 6], [0], [0])], BAIRD.FEATURES, 1, 0.5, w=np.ones(8)).w
    assert w.tolist() == [-2, 1, 1, 1, 1, 1, 1, -0.5]


def test_one_td_update():
    step = tb.Episode([0, 6], [0], [0], terminated=False)
    w = tb.td0([step], BAIRD.FEATURES, 0.9, 0.5, w=np.ones(8)).w
    assert w == pytest.approx([0.7, 1, 1, 1, 1, 1, 1, 0.85])


@pytest.mark.parametrize(("first_visit", "value"), [(True, 1.5), (False, 1.25)])
def test_a_second_visit_counts_only_for_every_visit_monte_carlo(first_visit, value):
    twice = tb.Episode([0, 0, 0], [0, 0], [2, 1])  # the returns are 3 and then 1
    assert tb.monte_carlo([twice], tb.OneHot(1), 1, 0.5, first_visit=first_visit)(0) == value


def test_batch_monte_carlo_and_batch_td_disagree_on_the_eight_episodes():
    """A leads to B and earns nothing, once. B earns 1 six times out of eight."""
    episodes = [tb.Episode([0, 1, 1], [0, 0], [0, 0])]
    episodes += [tb.Episode([1, 1], [0], [reward]) for reward in [1] * 6 + [0]]
    assert tb.least_squares(episodes, tb.OneHot(2), 1).w == pytest.approx([0, 0.75])
    assert tb.lstd(episodes, tb.OneHot(2), 1).w == pytest.approx([0.75, 0.75])


def test_an_episode_that_is_cut_short_is_not_the_end_of_the_world():
    endless = [tb.Episode([0] * 4, [0] * 3, [1] * 3, terminated=False)] * 400
    for method, steps in (
        (tb.monte_carlo, [0.5]),
        (tb.td0, [0.5]),
        (tb.least_squares, []),
        (tb.lstd, []),
    ):
        assert method(endless, tb.OneHot(1), 0.9, *steps)(0) == pytest.approx(10)


def test_bairds_weights_after_a_thousand_expected_sweeps():
    common = (BAIRD, BAIRD.TARGET, BAIRD.FEATURES, 0.99, 0.01, 1000)
    td = tb.expected_td(*common, behaviour=BAIRD.BEHAVIOUR, w=FIRST_WEIGHTS)
    assert td.w == pytest.approx([114.4337] * 6 + [6.85, 335.0012], abs=5e-5)
    tdc = tb.expected_td(*common, behaviour=BAIRD.BEHAVIOUR, beta=0.05, w=FIRST_WEIGHTS)
    assert (np.abs(tdc.history).max() <= 10, tdc.diverged) == (True, False)


def test_sampled_td_diverges_on_baird_and_is_marked_and_tdc_does_not():
    episodes = tb.rollouts(BAIRD, BAIRD.BEHAVIOUR, 300, target=BAIRD.TARGET, most_steps=100)
    for alpha in (0.01, 1):  # the second would overflow
        td = tb.td0(episodes, BAIRD.FEATURES, 0.99, alpha, w=FIRST_WEIGHTS)
        assert (td.diverged, np.isfinite(td.w).all()) == (True, True)
    tdc = tb.tdc(episodes, BAIRD.FEATURES, 0.99, 0.001, 0.01, w=FIRST_WEIGHTS)
    assert (tdc.diverged, np.abs(tdc.history).max() < 20) == (False, True)


def root_errors(model, gamma, *estimates):
    return (
        tb.mean_squared_value_error(model, None, gamma, [each.table(1000) for each in estimates])
        ** 0.5
    )


def test_the_random_walks_least_error_and_tds_fixed_point(walk):
    exact = (method(walk[0], None, GROUPS, 1) for method in (tb.projection, tb.td_fixed_point))
    assert root_errors(walk[0], 1, *exact) == pytest.approx([0.0544, 0.1167], abs=5e-5)


def test_monte_carlo_reaches_the_least_error_and_td_stays_within_the_bound(walk):
    (model, episodes), gamma, decay = walk, 0.9, tb.harmonic_decay
    least, fixed, monte_carlo, td, tdc = (
        root_errors(
            model,
            gamma,
            tb.projection(model, None, GROUPS, gamma),
            tb.td_fixed_point(model, None, GROUPS, gamma),
            tb.monte_carlo(episodes, GROUPS, gamma, decay(0.05, 8), first_visit=False),
            tb.td0(episodes, GROUPS, gamma, decay(0.1, 20)),
            tb.tdc(episodes, GROUPS, gamma, decay(0.1, 100), decay(0.1, 200)),
        )
        ** 2
    )
    assert least <= monte_carlo <= 1.05 * least
    assert least < fixed <= least / (1 - gamma)
    assert [td, tdc] == pytest.approx([fixed] * 2, rel=0.1)


def test_features_worked_on_paper():
    box = [0, 10], [2, 20]
    assert tb.Polynomial(*box, degree=1)([1, 12]) == pytest.approx([1, 0.2, 0.5, 0.1])
    assert tb.Radial(0, 4, centres=3)(2) == pytest.approx([np.exp(-0.5), 1, np.exp(-0.5)])
    assert tb.Aggregation(6, 2)(3).tolist() == [0, 1]
    tiles = tb.TileCoding(0, 8, tilings=4, tiles=2)  # each is 4 wide, and 1 on from the last
    assert [tiles(0.5) @ tiles(0.5 + away) for away in range(6)] == [4, 3, 2, 1, 0, 0]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda e: tb.td0(e, tb.OneHot(7), 0.9, 0.1, w=np.ones(8)), r"shape \(7,\), and must be 8"),
        (lambda e: tb.lstd(e, lambda state: np.ones(state + 1), 0.9), "must be . numbers"),
        (lambda e: tb.lstd(e, lambda state: [np.nan], 0.9), "NaN"),
        (lambda e: tb.td0(e, tb.OneHot(3), 0.9, 0.1), "states 0 to 2"),
        (lambda e: tb.monte_carlo(e, tb.OneHot(7), 1, 0.1), "discount of 1"),
        (lambda e: tb.td_fixed_point(BAIRD, None, tb.OneHot(7), 1), "discount of 1"),
        (lambda e: tb.TileCoding([0], [np.inf]), "finite bounds"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(BadInputError, match=words):
        call(tb.rollouts(BAIRD, None, 2, most_steps=30))


def test_a_table_of_features_with_too_few_rows_is_named():
    with pytest.raises(BadInputError, match="no row for 3"):
        tb.td0([tb.Episode([0, 3], [0], [1])], np.eye(3), 1, 0.1)


def test_weights_far_past_what_the_rewards_explain_are_marked():
    common = (BAIRD, BAIRD.TARGET, BAIRD.FEATURES, 0.99, 0.01, 5000)
    assert tb.expected_td(*common, behaviour=BAIRD.BEHAVIOUR, w=FIRST_WEIGHTS).diverged


def test_large_weights_on_small_features_are_not_marked():
    learned = tb.td0([tb.Episode([0, 0], [0], [1])] * 50, [[1e-9]], 0.9, 0.5e18)
    assert (learned(0), learned.diverged) == (pytest.approx(1), False)


def test_the_scale_of_the_features_does_not_change_the_least_error(walk):
    model, powers = walk[0], np.vander(np.arange(1000.0), 5)
    v, d = tb.policy_evaluation(model, None, 1).v, tb.stationary_distribution(model)
    best = np.polynomial.Polynomial.fit(np.arange(1000), v, 4, w=d**0.5)(np.arange(1000))
    assert tb.projection(model, None, powers, 1).table(1000) == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize(
    "form", [lambda n: n, lambda n: (n, np.ones(2)), lambda n: {"room": n}, np.atleast_1d]
)
def test_a_state_is_the_same_in_pythons_numbers_and_in_numpys(form):
    assert first_visits(map(form, [0, np.int64(1), np.int64(0), 1])) == [0, 1]
