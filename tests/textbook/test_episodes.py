import gymnasium
import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from qfleet import BadInputError
from qfleet import textbook as tb
from qfleet.config.resolve import resolve
from tests.problems import Door


def test_a_learned_policy_plays_the_best_action_that_is_allowed():
    table = tb.q_learning(Door(), 200, 1, alpha=0.5, epsilon=1)
    data = tb.Transitions.of(tb.rollouts(Door(), None, 200))
    for policy in (table, tb.fitted_q_iteration(data, DecisionTreeRegressor(), 1, 2)):
        assert {sum(each.rewards) for each in tb.rollouts(Door(), policy, 50)} == {1, 9}


def test_saved_tuples_are_read_as_a_data_set():
    data = tb.Transitions.of(tb.rollouts(gymnasium.make("Blackjack-v1"), None, 10))
    data.save("play.npz")
    assert np.load("play.npz")["next_observations.0"].tolist() == [
        total for total, _, _ in data.next_observations
    ]
    for env in ("Blackjack-v1", None):
        job = resolve(env, {"runtime": "inline", "replay.dataset": "play.npz"})
        assert len(job.task.spaces.parts) == 3


def test_nested_states_are_saved_part_by_part_and_can_be_fitted():
    states = [{"room": n, "hand": (n + 5, np.full(2, n / 2))} for n in range(3)]
    data = tb.Transitions.of([tb.Episode(states, [0, 0], [1, 2])])
    data.save("play.npz")
    with np.load("play.npz") as file:
        saved = {name: file[name].tolist() for name in file if name.startswith("observations")}
    assert saved == {
        "observations.room": [0, 1],
        "observations.hand.0": [5, 6],
        "observations.hand.1": [[0, 0], [0.5, 0.5]],
    }
    fitted = tb.fitted_q_iteration(data, DecisionTreeRegressor(), 1, 2)
    assert (fitted.values(states[:2]).tolist(), fitted(states[0])) == ([[3], [2]], 0)


def test_fitted_q_iteration_reads_columns_and_refuses_wider_rows():
    data = tb.Transitions(*np.array([[0, 1], [0, 0], [1, 2], [1, 2], [0, 1]])[..., np.newaxis])
    fitted = tb.fitted_q_iteration(data, DecisionTreeRegressor(), 1, 2)
    assert fitted.values([0, 1]).tolist() == [[3], [2]]
    for name in data._fields:
        for wrong in (np.ones((2, 2)), [], 1):
            with pytest.raises(BadInputError, match=name):
                tb.fitted_q_iteration(data._replace(**{name: wrong}), DecisionTreeRegressor(), 1, 2)
