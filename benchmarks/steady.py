"""qfleet's rates in the steady state, through Ray."""

import tempfile
from statistics import linear_regression
from typing import NamedTuple

import qfleet

NO_EVALUATION = {"eval.every_steps": "1e12", "eval.episodes": 1, "eval.max_episode_steps": 1}


class Rates(NamedTuple):
    steps_per_second: float
    samples_per_second: float


def steady_rates(target: str, settings: dict[str, object], seconds: float) -> Rates:
    """Slopes, since steps come in chunks. The first summary after the warm-up is left out."""
    learning: list[qfleet.Summary] = []

    def is_enough(summary: qfleet.Summary) -> bool:
        if summary.updates:
            learning.append(summary)
        return len(learning) > 3 and summary.seconds - learning[1].seconds >= seconds

    with tempfile.TemporaryDirectory() as folder:
        limits = {"time": "1h", "callback": is_enough}
        qfleet.train(target, run_dir=folder, settings=settings, quiet=True, **limits)
    # Those that come as it winds down show no new work.
    steady = [each for each in learning[1:] if each.seconds - learning[1].seconds <= seconds + 1]
    times = [each.seconds for each in steady]
    return Rates(
        linear_regression(times, [each.env_steps for each in steady]).slope,
        linear_regression(times, [each.samples for each in steady]).slope,
    )
