"""The summaries of a stretch of time."""

from dataclasses import dataclass
from statistics import fmean

from qfleet.summary import Summary


@dataclass(frozen=True)
class Window:
    summaries: tuple[Summary, ...] = ()  # the oldest first

    @property
    def now(self) -> Summary:
        return self.summaries[-1]

    @property
    def seconds(self) -> float:
        return self.now.seconds - self.summaries[0].seconds

    def then(self, summary: Summary) -> Window:
        return Window((*self.summaries, summary))

    def last(self, seconds: float) -> Window:
        """The shortest stretch up to now that covers this long, or else all that there is."""
        start = self.now.seconds - seconds
        earlier = sum(summary.seconds <= start for summary in self.summaries)
        return Window(self.summaries[max(earlier - 1, 0) :])

    def mean(self, figure: str) -> float | None:
        values = [getattr(summary, figure) for summary in self.summaries]
        known = [value for value in values if value is not None]
        return fmean(known) if known else None
