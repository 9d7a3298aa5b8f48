from dataclasses import replace

import pytest

from qfleet.config.resolve import resolve
from qfleet.core.board.messages import Counts, Orders, Report
from qfleet.summary import Totals
from qfleet.supervision.tally import Tally
from tests.parts import TWO_CORES


@pytest.fixture
def tally(monkeypatch):
    monkeypatch.setattr(Tally, "command_seconds", 0.0)
    settings = {"limits.steps": 10_000, "limits.seconds": 60, "replay.warmup": 1000}
    tally = Tally(resolve("CartPole-v1", settings, TWO_CORES), 0, Totals())
    tally.orders = Orders(actors=2, origin_inserts=1000)
    return tally


def test_rates_go_by_each_roles_own_clock_and_totals_give_the_time_left(tally):
    def actor(index, steps, **meters):
        counts = Counts(env_steps=steps, inserts=steps)
        return Report(
            "actor",
            index,
            pid=index,
            beat=steps,
            counts=counts,
            meters={"env_steps": steps, **meters},
        )

    learner = Report(
        "learner",
        0,
        pid=9,
        beat=1,
        meters={"updates": 1},
        counts=Counts(samples=16_000, updates=125),
    )
    tally.take([actor(0, 600, seconds=5), actor(1, 600, seconds=50, waiting_seconds=40), learner])
    tally.command_seconds = 4.0
    first = actor(0, 1000, seconds=9, waiting_seconds=1, cpu_seconds=3)
    second = actor(1, 1000, seconds=52, waiting_seconds=41.5, cpu_seconds=0.5)
    tally.take([first, replace(second, figures={"weights_lag_updates": 7})])
    summary = tally.summary("running", silent={"actor 1"})
    assert (summary.recent_steps_per_second, summary.steps_per_second) == (100 + 200, 200)
    assert (summary.actor_waiting_share, summary.cpu_share) == (0.5, 0.5)
    assert (summary.seconds_left, summary.replay_ratio, summary.weights_lag_updates) == (40, 16, 7)
    assert [role.activity for role in summary.roles] == ["working", "silent", "working"]


def test_a_restart_forgets_no_reward_and_a_late_report_changes_nothing(tally):
    def actor(incarnation, beat, steps, **figures):
        return Report("actor", 0, incarnation, beat=beat, counts=Counts(steps), figures=figures)

    tally.take([actor(0, 5, 100, reward_min=-1, reward_max=3)])
    tally.take([actor(1, 2, 120, reward_min=0, reward_max=0)])
    tally.take([actor(0, 9, 500), actor(1, 1, 110)])
    summary = tally.summary("running", silent=())
    assert (summary.env_steps, summary.reward_min, summary.reward_max) == (120, -1, 3)
