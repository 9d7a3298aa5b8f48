import pytest

from qfleet.core.board.messages import Activity, Report
from qfleet.supervision.watchdog import Watchdog


def seconds_until_failure(report_at, times=range(1, 1000)):
    watchdog = Watchdog(silence_seconds=10, now=0)
    for now in times:
        fields = {"role": "actor", "index": 0, "meters": {"env_steps": 1}} | report_at(now)
        if watchdog.hung({"it": Report(**fields)}, now):
            return now
    return None


@pytest.mark.parametrize(
    ("report_at", "seconds"),
    [
        (lambda now: {"beat": min(now, 5)}, 16),
        (lambda now: {"beat": now, "activity": Activity.WAITING}, None),
        (lambda now: {"beat": 1, "activity": Activity.DONE}, None),
        (lambda now: {"beat": 1, "longest_step_seconds": 8}, 82),
        (lambda now: {"meters": {}}, 52),
        (lambda now: {"beat": 1, "meters": {}}, 52),
        (lambda now: {"beat": 1, "meters": {}, "role": "evaluator"}, 12),
        (lambda now: {"beat": 1, "incarnation": int(now >= 9)}, 20),
    ],
    ids=[
        "silent",
        "waiting",
        "done",
        "slow steps",
        "never started",
        "compiling",
        "evaluator",
        "replaced",
    ],
)
def test_only_silence_is_a_hang(report_at, seconds):
    assert seconds_until_failure(report_at) == seconds


def test_time_that_the_whole_run_spent_suspended_is_not_silence():
    assert seconds_until_failure(lambda now: {"beat": 1}, times=[1, 2, 3600, 3601]) is None
