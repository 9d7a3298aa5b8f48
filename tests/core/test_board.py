"""One contract, for the board's two homes."""

from dataclasses import replace

import pytest
import redis

from qfleet.core.board.embedded import EmbeddedBoard
from qfleet.core.board.messages import (
    MOST_WAITING_EVALUATIONS,
    Activity,
    Counts,
    Episode,
    Evaluation,
    LearnerState,
    Orders,
    Report,
    View,
    Weights,
)
from qfleet.core.board.redis.board import RedisBoard
from qfleet.core.board.redis.connection import check_reachable
from qfleet.core.errors import BadInputError, UnreachableError

ACTOR, LEARNER = Report("actor", 0), Report("learner", 0)
WEIGHTS = Weights(version=3, env_steps=40, updates=5, last=False, data=bytes(range(256)) * 9)


@pytest.fixture(params=["embedded", "redis"])
def new_board(request):
    if request.param == "embedded":
        return EmbeddedBoard()
    return RedisBoard(request.getfixturevalue("redis_url"), "run")


@pytest.fixture
def board(new_board):
    new_board.give_orders(Orders(), [])
    return new_board


def test_a_new_board_is_empty_and_serves_no_role_until_it_has_orders(new_board):
    with pytest.raises(UnreachableError):
        new_board.check_in(ACTOR)
    assert (new_board.weights(), new_board.learner_state()) == (None, None)
    assert new_board.collect() == ([], [], None)
    new_board.give_orders(Orders(), [])
    assert new_board.check_in(ACTOR) == View()


def test_a_role_that_has_been_replaced_is_told_so_and_ignored(board):
    board.check_in(replace(LEARNER, counts=Counts(updates=90)))
    board.publish_weights(WEIGHTS)
    successor = replace(LEARNER, incarnation=1, counts=Counts(updates=60))
    board.give_orders(Orders(), [successor])

    view = board.check_in(replace(LEARNER, beat=9, counts=Counts(updates=99)))
    board.publish_weights(replace(WEIGHTS, version=4))
    board.post_state(LearnerState(0, 99, 0, b"old"))
    assert (view.replaced, view.totals.updates, board.collect().reports) == (True, 60, [successor])
    assert (board.weights(), board.learner_state()) == (WEIGHTS, None)

    newer, state = replace(WEIGHTS, version=2**32 + 1), LearnerState(1, 61, 0, b"new\n")
    board.publish_weights(newer)
    board.post_state(state)
    assert not board.check_in(replace(successor, beat=1)).replaced
    board.give_orders(Orders(), [successor])  # which must not undo the check-in
    assert (board.weights(), board.learner_state()) == (newer, state)
    assert board.collect().reports[0].beat == 1


def test_totals_add_up_each_roles_latest_report_once(board):
    board.check_in(replace(ACTOR, counts=Counts(env_steps=5)))
    for _ in range(2):
        board.check_in(replace(ACTOR, counts=Counts(env_steps=8, inserts=6)))
    board.check_in(replace(ACTOR, index=1, counts=Counts(env_steps=2**40, inserts=1)))
    view = board.check_in(replace(LEARNER, counts=Counts(samples=64, updates=2)))
    assert view.totals == Counts(env_steps=2**40 + 8, inserts=7, samples=64, updates=2)


def test_a_report_comes_back_whole(board):
    report = Report(
        "a\n", 1, 7, "é", 2, 3, Activity.WAITING, 0.5, 9, Counts(1), {"x": 0.1}, {"y": 4}, (-2.0,)
    )
    board.check_in(report)
    [collected] = board.collect().reports
    assert collected == report
    assert collected.activity is Activity.WAITING


def test_the_newest_weights_and_orders_reach_everyone(board):
    board.publish_weights(replace(WEIGHTS, version=2, data=b"old"))
    board.publish_weights(WEIGHTS)
    board.give_orders(orders := Orders(stop=True, evaluations_asked=2), [])
    assert board.check_in(ACTOR) == View(Counts(), 3, orders)
    assert board.collect().orders == orders
    assert board.weights() == WEIGHTS


def test_evaluations_are_collected_once_in_order_and_their_queue_is_bounded(board):
    posted = [Evaluation(WEIGHTS, (Episode(score, 7, False),)) for score in range(100)]
    for evaluation in posted:
        board.post_evaluation(evaluation)
    assert board.collect()[1] == posted[-MOST_WAITING_EVALUATIONS:]
    assert board.collect()[1] == []


def test_a_cleared_board_is_new_again(board):
    board.check_in(ACTOR)
    board.publish_weights(WEIGHTS)
    board.clear()
    assert (board.weights(), board.collect()) == (None, ([], [], None))


def test_runs_on_one_redis_keep_apart_and_their_keys_expire(redis_url):
    one, other = RedisBoard(redis_url, "one"), RedisBoard(redis_url, "other")
    one.give_orders(Orders(), [])
    other.give_orders(Orders(), [])
    one.publish_weights(WEIGHTS)
    one.check_in(replace(ACTOR, counts=Counts(9)))
    assert other.check_in(ACTOR) == View()
    other.clear()
    assert one.weights() == WEIGHTS
    with redis.Redis.from_url(redis_url) as client:
        assert min(map(client.ttl, client.keys())) > 0


def test_a_wrong_password_is_named_but_not_shown(redis_url):
    with pytest.raises(BadInputError, match="password") as caught:
        check_reachable(redis_url.replace("s3cret", "hunter2"))
    assert "hunter2" not in str(caught.value)


def test_each_actors_rule_keeps_the_state_of_its_newest_incarnation(board):
    board.check_in(Report("actor", 1, incarnation=5))
    for actor, incarnation, data in (
        (0, 0, b"old"),
        (0, 0, b"\n\0"),
        (1, 5, b"new"),
        (1, 4, b"late"),
    ):
        board.post_rule_state(actor, incarnation, data)
    assert board.rule_states() == {0: b"\n\0", 1: b"new"}
