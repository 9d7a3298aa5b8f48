"""qfleet's rates in the steady state, through Ray."""

import tempfile
from pathlib import Path
from statistics import linear_regression
from typing import NamedTuple

import qfleet
from qfleet.results.history import read_evaluations

NO_EVALUATION = {"eval.every_steps": "1e12", "eval.episodes": 1, "eval.max_episode_steps": 1}


class Rates(NamedTuple):
    steps_per_second: float
    samples_per_second: float


class Window:
    """The stretch of a run that is timed. It opens after the warm-up, and lasts `seconds` at least.

    An evaluator plays and then rests for much longer, so a short stretch would pay for all of it
    or for none. With one, the window opens after an evaluation and closes at the end of another.
    """

    def __init__(self, seconds: float, *, evaluated: bool) -> None:
        self._seconds, self._evaluated = seconds, evaluated
        self._summaries: list[qfleet.Summary] = []
        self._updates = self._evaluations = 0
        self.is_closed = False

    def see(self, summary: qfleet.Summary, evaluations: int) -> None:
        if self._updates and (evaluations or not self._evaluated) and not self.is_closed:
            self._summaries.append(summary)
            is_long = summary.seconds - self._summaries[0].seconds >= self._seconds
            self.is_closed = is_long and (evaluations > self._evaluations or not self._evaluated)
        self._updates, self._evaluations = summary.updates, evaluations

    def rates(self) -> Rates:
        """Steps come in chunks, so they are fitted to the samples, which come evenly."""
        first, *_, last = self._summaries
        samples_per_second = (last.samples - first.samples) / (last.seconds - first.seconds)
        steps_per_sample = linear_regression(
            [each.samples for each in self._summaries], [each.env_steps for each in self._summaries]
        ).slope
        return Rates(steps_per_sample * samples_per_second, samples_per_second)


def steady_rates(
    target: str, settings: dict[str, object], seconds: float, *, evaluated: bool = True
) -> Rates:
    window = Window(seconds, evaluated=evaluated)

    def is_enough(summary: qfleet.Summary) -> bool:
        window.see(summary, len(read_evaluations(Path(folder))["return_mean"]))
        return window.is_closed

    with tempfile.TemporaryDirectory() as folder:
        options = {"settings": settings if evaluated else settings | NO_EVALUATION, "quiet": True}
        qfleet.train(target, run_dir=folder, time="1h", callback=is_enough, **options)
    return window.rates()
