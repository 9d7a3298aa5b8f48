"""Says in words whether a run is learning, whether it is healthy, and what limits its speed."""

from dataclasses import replace

from qfleet.core.settings import Settings
from qfleet.diagnosis import health, learning, speed
from qfleet.diagnosis.window import Window
from qfleet.summary import Finding, Summary

MEMORY_SECONDS = health.LEAK_SECONDS  # no rule looks further back

_RULES = (
    learning.progress,
    learning.values,
    learning.clipping,
    learning.rewards,
    health.silence,
    health.saving,
    health.stale_weights,
    health.memory,
    speed.bottleneck,
)


def diagnose(recent: Window, settings: Settings) -> list[Finding]:
    """A pure function of a run's recent summaries and its settings. Warnings come first."""
    findings = [finding for rule in _RULES if (finding := rule(recent, settings))]
    if all(finding.level == "note" and finding.kind != "no_reward" for finding in findings):
        findings.append(Finding("healthy", "note", "Nothing looks wrong."))
    return sorted(findings, key=lambda finding: finding.level != "warning")


def with_latest_progress(last: Summary, settings: Settings) -> Summary:
    """A run's last evaluation comes after its last diagnosis."""
    latest = learning.progress(Window((last,)), settings)
    findings = [latest if each.kind in ("progress", "warm_up") else each for each in last.diagnosis]
    return replace(last, diagnosis=findings)
