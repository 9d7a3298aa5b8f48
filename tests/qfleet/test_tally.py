from dataclasses import replace

import pytest

from qfleet.config.resolve import resolve
from qfleet.core.board.messages import Counts, Report
from qfleet.tally import Tally
from tests.parts import TWO_CORES


@pytest.fixture
def tally(monkeypatch):
    monkeypatch.setattr(Tally, "seconds", 0.0)
    settings = {"limits.steps": 10_000, "limits.seconds": 60, "replay.warmup": 1000}
    return Tally(resolve("CartPole-v1", settings, TWO_CORES), 0)


def test_rates_go_by_each_roles_own_clock_and_totals_give_the_time_left(tally):
    def actor(index, steps, **meters):
        counts = Counts(env_steps=steps, inserts=steps)
        return Report(
            "actor", index, "", index, counts=counts, meters={"env_steps": steps, **meters}
        )

    learner = Report("learner", 0, "", 9, counts=Counts(samples=16_000, updates=125))
    tally.take([actor(0, 600, seconds=5), actor(1, 600, seconds=50, waiting_seconds=40), learner])
    tally.seconds = 4.0
    first = actor(0, 1000, seconds=9, waiting_seconds=1, cpu_seconds=3)
    second = actor(1, 1000, seconds=52, waiting_seconds=41.5, cpu_seconds=0.5)
    tally.take([first, replace(second, figures={"weights_lag_updates": 7})])
    summary = tally.summary("running", silent={"actor 1"})
    assert (summary.recent_steps_per_second, summary.steps_per_second) == (100 + 200, 200)
    assert (summary.actor_waiting_share, summary.cpu_share) == (0.5, 0.5)
    assert (summary.seconds_left, summary.replay_ratio, summary.weights_lag_updates) == (40, 16, 7)
    assert [role.activity for role in summary.roles] == ["working", "silent", "working"]
