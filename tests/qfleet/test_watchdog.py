import pytest

from qfleet.core.board.messages import Activity, Counts, Report
from qfleet.core.errors import RunFailedError
from qfleet.watchdog import Watchdog


def seconds_until_failure(report_at, times=range(1, 1000)):
    watchdog = Watchdog(["actor 0"], silence_seconds=10, now=0)
    for now in times:
        fields = report_at(now) and {"counts": Counts(1)} | report_at(now)
        try:
            watchdog.check({"actor 0": Report("actor", 0, "", 0, **fields)} if fields else {}, now)
        except RunFailedError:
            return now
    return None


@pytest.mark.parametrize(
    ("report_at", "seconds"),
    [
        (lambda now: {"beat": min(now, 5)}, 16),
        (lambda now: {"beat": now, "activity": Activity.WAITING}, None),
        (lambda now: {"beat": 1, "activity": Activity.DONE}, None),
        (lambda now: {"beat": 1, "longest_step_seconds": 8}, 82),
        (lambda now: None, 51),
        (lambda now: {"beat": 1, "counts": Counts()}, 52),
    ],
    ids=["silent", "waiting", "done", "slow steps", "never started", "compiling"],
)
def test_only_silence_is_a_hang(report_at, seconds):
    assert seconds_until_failure(report_at) == seconds


def test_time_that_the_whole_run_spent_suspended_is_not_silence():
    assert seconds_until_failure(lambda now: {"beat": 1}, times=[1, 2, 3600, 3601]) is None
