"""Turns the tally into summaries with a diagnosis, and hands them to the run's readers."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from qfleet.core.settings import Settings
from qfleet.diagnosis import MEMORY_SECONDS, diagnose, with_latest_progress
from qfleet.diagnosis.window import Window
from qfleet.run_directory import RunDirectory
from qfleet.run_files import as_text
from qfleet.summary import Finding, State, Summary
from qfleet.supervision.tally import Tally


class Reporter:
    def __init__(
        self,
        directory: RunDirectory,
        tally: Tally,
        monitor_url: str | None,
        readers: Sequence[Callable[[Summary], None]],
    ) -> None:
        self._directory, self._tally, self._monitor_url = directory, tally, monitor_url
        self._readers = [directory.write_summary, *readers]
        self._recent, self._diagnosis = Window(), list[Finding]()

    def report(self, state: State, silent: Collection[str] = (), *, judge: bool = False) -> None:
        """`judge` brings the diagnosis up to date."""
        summary = self._tally.summary(state, silent)
        if judge:
            self._recent = self._recent.then(summary).last(MEMORY_SECONDS)
            self._diagnosis = diagnose(self._recent, self._settings)
        self._hand_out(self._signed(summary))

    def end(self, state: State, reason: str) -> Summary:
        self._directory.log(reason)
        last = self._signed(self._tally.summary(state, ())).ending(state, as_text(reason))
        return self._hand_out(with_latest_progress(last, self._settings))

    @property
    def _settings(self) -> Settings:
        return self._directory.job.settings

    def _signed(self, summary: Summary) -> Summary:
        name, url = self._directory.name, self._monitor_url
        return replace(summary, name=name, monitor_url=url, diagnosis=self._diagnosis)

    def _hand_out(self, summary: Summary) -> Summary:
        for reader in self._readers:
            reader(summary)
        return summary
