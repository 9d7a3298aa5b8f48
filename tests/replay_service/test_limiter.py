import random

from hypothesis import given
from hypothesis import strategies as st

from qfleet.core.board.messages import Counts, Orders
from qfleet.core.settings import FleetSettings, LearnerSettings, ReplaySettings
from qfleet.replay_service.limiter import RatioLimiter


def test_the_learner_earns_updates_only_after_the_origin_and_up_to_the_limit():
    limiter = RatioLimiter(4, batch_size=32, chunk_inserts=20, fetch_inserts=10, most_updates=19)
    orders = Orders(origin_inserts=1000, origin_updates=10)
    earned = [
        limiter.updates_earned(Counts(inserts=n), orders) for n in (0, 1007, 1008, 1040, 9999)
    ]
    assert earned == [10, 10, 11, 15, 19]


def test_actors_wait_once_they_are_a_chunk_each_and_the_fetches_ahead():
    limiter = RatioLimiter(4, batch_size=32, chunk_inserts=20, fetch_inserts=10)
    orders = Orders(actors=2, origin_inserts=1000, origin_updates=10)
    assert limiter.may_insert(Counts(inserts=1129, updates=20), orders)
    assert not limiter.may_insert(Counts(inserts=1130, updates=20), orders)


@given(
    ratio=st.sampled_from([0.01, 0.5, 1, 8, 64]),
    batch_size=st.sampled_from([1, 32, 512]),
    fetch=st.integers(1, 16),
    actors=st.integers(1, 40),
    chunk=st.integers(1, 300),
    learner_speed=st.sampled_from([0.02, 1, 50]),
)
def test_in_any_order_of_work_nobody_deadlocks_and_neither_side_runs_away(
    ratio, batch_size, fetch, actors, chunk, learner_speed
):
    limiter = RatioLimiter.for_fleet(
        ReplaySettings(warmup=500, samples_per_insert=ratio),
        LearnerSettings(batch_size=batch_size, batches_per_fetch=fetch),
        FleetSettings(actors=actors, chunk_steps=chunk),
    )
    orders = Orders(actors=actors, origin_inserts=500)
    rng, inserts, updates, in_chunk = random.Random(0), 0, 0, 0
    for _ in range(1500):
        totals = Counts(inserts=inserts, updates=updates)
        owed = limiter.updates_earned(totals, orders) - updates
        may_begin = in_chunk < actors and limiter.may_insert(totals, orders)
        chances = [may_begin, bool(in_chunk), learner_speed * (owed > 0)]
        assert any(chances)
        [move] = rng.choices(["begin", "insert", "learn"], chances)
        in_chunk += (move == "begin") - (move == "insert")
        inserts += chunk * (move == "insert")
        updates += min(owed, fetch) * (move == "learn")
        lead = max(inserts - 500, 0) - updates * batch_size / ratio
        assert -1e-6 <= lead <= 2 * actors * chunk + 3 * fetch * batch_size / ratio + 1
