import pytest

from qfleet.core.board.messages import Episode, Evaluation, Weights
from qfleet.supervision.goal import Goal


def evaluation(returns, steps=100):
    return Evaluation(
        Weights(1, steps, 0, False, b""), tuple(Episode(r, 1, False) for r in returns)
    )


def test_a_score_needs_ten_episodes():
    assert not Goal(10).met_by(evaluation([99] * 9))
    assert Goal(10).met_by(evaluation([10] * 10))


def test_a_score_must_be_cleared_by_three_standard_errors():
    assert not Goal(10).met_by(evaluation([7, 17] * 15))  # the error is 0.93
    assert Goal(10).met_by(evaluation([8, 18] * 15))


def test_a_narrow_score_will_do_three_times_in_a_row_after_half_as_many_steps_again():
    goal, narrow, short = Goal(10), [6, 16] * 15, [9] * 10
    order = [(narrow, 100), (narrow, 110), (narrow, 149), (short, 150)]
    order += [(narrow, 160), (narrow, 170), (narrow, 180)]
    assert [goal.met_by(evaluation(*each)) for each in order] == [False] * 6 + [True]


def test_only_new_highs_near_the_score_are_worth_a_look():
    goal = Goal(80)
    returns = [-20, 50, 71, 72, 65, 71, 75]  # the last tenth begins at 70
    assert [r for r in returns if goal.worth_a_look(r)] == [71, 75]


@pytest.mark.parametrize(("returns", "stops_at"), [([20, 21] * 5, 300), ([20] * 10, 100)])
def test_polishing_goes_on_for_a_share_of_the_steps_unless_every_episode_is_alike(
    returns, stops_at
):
    goal, episodes = Goal(10, polish_share=2), tuple(Episode(each, 1, False) for each in returns)
    looks = (
        Evaluation(Weights(1, steps, 0, False, b""), episodes) for steps in range(100, 999, 50)
    )
    assert next(filter(goal.met_by, looks)).weights.env_steps == stops_at
