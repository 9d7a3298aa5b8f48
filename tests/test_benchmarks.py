"""The benchmarks' own sums."""

from math import inf
from types import SimpleNamespace

import pytest

from benchmarks.solving import share
from benchmarks.steady import Window


def timed(window, first_evaluation_ends):
    """Learning starts at 10 s. It makes 800 samples a second, or 400 in an evaluation's 20 s."""
    samples = 0
    for second in range(1000):
        since = second - first_evaluation_ends
        is_evaluating = (since - 1) % 100 >= 80
        samples += (second > 10) * (400 if is_evaluating else 800)
        chunked_steps = 2000 + samples // 8 // 256 * 256
        summary = SimpleNamespace(
            seconds=second, samples=samples, updates=samples // 100, env_steps=chunked_steps
        )
        window.see(summary, evaluations=since // 100 + 1)
    return window.rates()


@pytest.mark.parametrize("seconds", [15, 150])
def test_a_window_pays_for_the_evaluators_true_share(seconds):
    rates = timed(Window(seconds, evaluated=True), first_evaluation_ends=30)
    assert rates == pytest.approx((90, 0.8 * 800 + 0.2 * 400), rel=0.005)


def test_a_window_that_opens_during_a_rest_errs_on_the_slow_side():
    rates = timed(Window(15, evaluated=True), first_evaluation_ends=2)
    assert rates.samples_per_second == pytest.approx((70 * 800 + 20 * 400) / 90)


def test_a_window_that_awaits_no_evaluation_is_as_long_as_asked():
    rates = timed(Window(15, evaluated=False), first_evaluation_ends=99)
    assert rates.samples_per_second == 800


def test_a_side_that_never_solves_the_task_gives_a_bound_and_no_ratio():
    shares = [share(*seconds) for seconds in ((30, 120), (60, inf), (inf, 120), (inf, inf))]
    assert shares == ["0.25", "under 0.25", "over 2.00", "unknown"]
