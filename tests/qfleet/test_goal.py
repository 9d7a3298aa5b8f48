from qfleet.core.board.messages import Episode, Evaluation, Weights
from qfleet.goal import Goal


def evaluation(returns):
    return Evaluation(Weights(1, 0, 0, False, b""), tuple(Episode(r, 1, False) for r in returns))


def test_a_score_needs_ten_episodes():
    assert not Goal(10).met_by(evaluation([99] * 9))
    assert Goal(10).met_by(evaluation([10] * 10))


def test_a_score_that_may_be_luck_must_come_three_times_in_a_row():
    goal = Goal(10)
    narrow, short = evaluation([6, 16] * 15), evaluation([9] * 10)  # 11, with an error of 0.93
    order = [narrow, narrow, short, narrow, narrow, narrow]
    assert [goal.met_by(each) for each in order] == [False] * 5 + [True]
    assert Goal(10).met_by(evaluation([7, 17] * 15))


def test_only_new_highs_near_the_score_are_worth_a_look():
    goal = Goal(80)
    returns = [-20, 50, 71, 72, 65, 71, 75]  # the last tenth begins at 70
    assert [r for r in returns if goal.worth_a_look(r)] == [71, 75]
