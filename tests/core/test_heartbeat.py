from types import SimpleNamespace

from qfleet.core.board import heartbeat
from qfleet.core.board.messages import Activity, Report
from tests.parts import open_board


def test_beats_say_working_or_waiting_and_measure_both(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(
        heartbeat, "time", SimpleNamespace(monotonic=lambda: clock.now, process_time=lambda: 0)
    )
    board = open_board()
    beats = heartbeat.Heartbeat(board, Report("actor", 0))

    def after(seconds, activity):
        clock.now += seconds
        beats.beat(activity)
        [report] = board.collect()[0]
        waiting = report.meters.get("waiting_seconds", 0)
        return report.beat, report.activity, waiting, report.longest_step_seconds

    assert after(3.0, Activity.WORKING) == (1, "working", 0.0, 3.0)
    assert after(0.5, Activity.WAITING) == (1, "working", 0.0, 3.0)  # too soon to post again
    assert after(4.0, Activity.WAITING) == (2, "waiting", 4.5, 3.0)
    assert after(0.25, Activity.DONE) == (3, "done", 4.5, 3.0)

    clock.now += 60  # another role's turn
    lent = []
    beats.resume(on_beat=lambda: lent.append(clock.now))
    with beats.timing("environment_seconds"):
        clock.now += 2
    assert after(0, Activity.WORKING) == (4, "working", 64.5, 3.0)
    meters = board.collect()[0][0].meters
    assert (meters["environment_seconds"], meters["seconds"]) == (2, 69.75)
    assert lent == [69.75]
