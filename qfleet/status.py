"""Text for a terminal: a run's summary, and tables."""

from collections.abc import Callable

from qfleet.core.units import spell_bytes, spell_number, spell_seconds
from qfleet.summary import Finding, Summary


def figures(summary: Summary) -> dict[str, str]:
    def show(value: float | None, spell: Callable[[float], str]) -> str:
        return "-" if value is None else spell(value)

    minutes, seconds = divmod(int(summary.seconds), 60)
    return {
        "time": f"{minutes}:{seconds:02}",
        "steps": f"{summary.env_steps:,}",
        "steps/s": show(summary.steps_per_second, "{:,.0f}".format),
        "updates": f"{summary.updates:,}",
        "epsilon": show(summary.epsilon, "{:.2f}".format),
        "return": show(summary.return_mean, spell_number),
        "eval": show(summary.eval_return_mean, spell_number),
        "best": show(summary.best_eval_return_mean, spell_number),
    }


def figures_line(summary: Summary) -> str:
    return "  ".join(f"{name} {value}" for name, value in figures(summary).items())


def finding_lines(finding: Finding) -> list[str]:
    return _row(finding.level.title(), [finding.text, *filter(None, [finding.advice])])


def describe_status(summary: Summary) -> str:
    state: str = summary.state
    if summary.seconds_left is not None:
        state += f", {spell_seconds(summary.seconds_left)} left at most"
    rows = {
        "Run": [summary.name],
        "Task": [summary.env_id] if summary.env_id else [],
        "State": [state, *(summary.reason or "").splitlines()],
        "Figures": [figures_line(summary)],
        "Replay": [
            f"{summary.replay_transitions:,} transitions in {spell_bytes(summary.replay_bytes)}"
        ],
        "Monitor": [summary.monitor_url] if summary.monitor_url else [],
    }
    lines = [line for title, texts in rows.items() for line in _row(title, texts)]
    return "\n".join(lines + [line for each in summary.diagnosis for line in finding_lines(each)])


def _row(title: str, texts: list[str]) -> list[str]:
    return [f"{'' if i else title:8} {printable(text)}" for i, text in enumerate(texts)]


def printable(text: str) -> str:
    """A name or an error must not be able to move the cursor, or to pass for another line."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def aligned(lines: list[list[str]]) -> str:
    lines = [list(map(printable, line)) for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines
    )
