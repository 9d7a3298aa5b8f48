"""Recent rates, and shares of time, from the running totals in roles' reports."""

from collections import deque
from collections.abc import Iterable, Mapping
from statistics import fmean

from qfleet.core.board.messages import Report

_READINGS = 4  # three summaries' worth of time


class Meters:
    """Each rate goes by its own role's clock, so it does not matter when a report arrived."""

    def __init__(self) -> None:
        self._readings: deque[dict[str, Report]] = deque([{}], maxlen=_READINGS)

    def read(self, reports: Mapping[str, Report]) -> None:
        self._readings.append(dict(reports))

    def restart(self, reports: Mapping[str, Report]) -> None:
        """Forget the time before these reports."""
        self._readings.clear()
        self.read(reports)

    def rate(self, name: str, meter: str) -> float | None:
        """How much one role's meter rose in a second. For a meter of seconds, that is a share."""
        reports = [reading[name] for reading in self._readings if name in reading]
        seen = [each.meters for each in reports if each.incarnation == reports[-1].incarnation]
        if not seen or not (seconds := seen[-1].get("seconds", 0) - seen[0].get("seconds", 0)):
            return None
        return (seen[-1].get(meter, 0) - seen[0].get(meter, 0)) / seconds

    def total(self, role: str, meter: str) -> float | None:
        rates = self._rates(self._named(role), meter)
        return sum(rates) if rates else None

    def share(self, role: str, meter: str) -> float | None:
        """The mean over a kind of role. Time is metered as it ends, so a rate can stray over 1."""
        rates = self._rates(self._named(role), meter)
        return min(fmean(rates), 1.0) if rates else None

    def cores_in_use(self) -> float | None:
        processes = one_per_process(self._readings[-1].values())
        rates = self._rates((report.name for report in processes), "cpu_seconds")
        return sum(rates) if rates else None

    def _named(self, role: str) -> list[str]:
        return [name for name, report in self._readings[-1].items() if report.role == role]

    def _rates(self, names: Iterable[str], meter: str) -> list[float]:
        return [rate for name in names if (rate := self.rate(name, meter)) is not None]


def one_per_process(reports: Iterable[Report]) -> list[Report]:
    """Inline roles all speak of the same process."""
    return list({(report.host, report.pid): report for report in reports}.values())
