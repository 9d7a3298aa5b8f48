"""What a person sees of a run: a live display on a terminal or in a notebook, or plain lines."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from qfleet.checkpoints.resuming import Past
from qfleet.config.resolve import Job
from qfleet.core.settings import LimitSettings
from qfleet.status import figures, figures_line, finding_lines, printable
from qfleet.summary import Summary

_LINE_SECONDS = 10


def describe(job: Job, directory: Path, monitor_url: str | None) -> str:
    """What was chosen, when the run will stop, and where to follow it."""
    s = job.settings
    fleet, learner, replay = s.fleet, s.learner, s.replay
    threads = learner.slices * learner.threads
    traits = [
        f"{s.network.torso} torso",
        *(["dueling"] if s.network.dueling else []),
        *([f"{s.network.head} head"] if s.network.head != "scalar" else []),
        *(["noisy"] if s.network.noisy else []),
        *(["double"] if s.algorithm.double else []),
        *(["Munchausen"] if s.algorithm.munchausen else []),
        f"{s.algorithm.loss} loss",
        f"{s.algorithm.n_step}-step returns",
        f"batch {learner.batch_size}",
    ]
    polish = f"up to {1 + s.eval.polish_share:g}× the steps to " * bool(s.eval.polish_share)
    limits = {
        f"{polish}an evaluation score of {{:g}}": s.limits.score,
        "{:,} steps": s.limits.steps,
        "{:,} updates": s.limits.updates,
        "{:g} seconds": s.limits.seconds,
    }
    rows = {
        "Task": f"{s.env.id or 'none'}, seed {s.seed}"
        + ", each instance with its own index" * job.task.traits.indexed,
        "Spaces": str(job.task.spaces)
        + "".join(
            f"; {name} is left out, as text that never changes"
            for name in job.task.traits.constants
        ),
        "Fleet": f"{_many(fleet.actors, 'actor')} × {_many(fleet.envs_per_actor, 'environment')}, "
        f"{_many(fleet.shards, 'shard')}, {s.runtime} runtime, {_many(job.hardware.cores, 'core')}"
        + (f" on {_many(len(job.hardware.nodes), 'node')}" if job.hardware.nodes else ""),
        "Learner": f"{learner.device}, {learner.precision}, {_many(threads, 'thread')}; "
        + ", ".join(traits),
        "Replay": f"{replay.capacity:,} transitions, "
        f"{'prioritised' if replay.alpha else 'uniform'}, warm-up {replay.warmup:,}, "
        f"{replay.samples_per_insert:g} samples per step",
        **({"Preset": s.based_on} if s.based_on else {}),
        **(
            {"Data": f"{replay.dataset}, conservative at {s.algorithm.conservative:g}"}
            if replay.dataset
            else {}
        ),
        "Stops": "at "
        + " or ".join(form.format(limit) for form, limit in limits.items() if limit is not None),
        "Files": str(directory),
        **({"Mirror": s.checkpoint.mirror} if s.checkpoint.mirror else {}),
        "Monitor": monitor_url or "off",
    }
    return "\n".join(f"{name:8} {printable(text)}" for name, text in rows.items())


def describe_past(past: Past) -> str:
    if (manifest := past.manifest) is None:
        return "The run had no checkpoint yet, so it starts over."
    counts, where = manifest.totals.counts, " in the mirror" if past.mirror else ""
    held = sum(piece.count for shard in manifest.shards for piece in shard.pieces)
    line = (
        f"Resuming from checkpoint {manifest.number}{where}: {counts['env_steps']:,} steps, "
        f"{counts['updates']:,} updates, and {held:,} transitions in replay."
    )
    return "\n".join([*past.notes, line])


def _many(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _fraction_done(summary: Summary, limits: LimitSettings, past_seconds: float) -> float | None:
    pairs = [
        (summary.env_steps, limits.steps),
        (summary.updates, limits.updates),
        (summary.seconds - past_seconds, limits.seconds),
    ]
    return max((done / limit for done, limit in pairs if limit), default=None)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit. But Ctrl-C also ends a `| tee`, and the weights are not saved yet."""
        with suppress(SystemExit):
            super().on_broken_pipe()


class Progress:
    def __init__(self, limits: LimitSettings, past_seconds: float, *, quiet: bool) -> None:
        self._limits, self._past_seconds = limits, past_seconds
        self._console = _Console(quiet=quiet, markup=False, highlight=False, emoji=False)
        self._live = None
        self._cell: Any = None
        self._in_notebook = self._console.is_jupyter and not quiet
        if self._console.is_interactive and not (quiet or self._in_notebook):
            self._live = Live(console=self._console, auto_refresh=False)
        self._next_line = 0.0
        self._warned_of: set[str] = set()

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._live.stop()

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    def show(self, summary: Summary) -> None:
        for finding in summary.diagnosis:
            if finding.level == "warning" and finding.kind not in self._warned_of:
                self._warned_of.add(finding.kind)
                self.say("\n".join(finding_lines(finding)))
        if self._in_notebook:
            self._show_in_cell(self._panel(summary))
        elif self._live:
            self._live.update(self._panel(summary), refresh=True)
        elif summary.reason or (summary.state == "running" and summary.seconds >= self._next_line):
            self._next_line = summary.seconds + _LINE_SECONDS
            self.say(figures_line(summary))

    def _show_in_cell(self, panel: Table) -> None:
        """Rich's own live display would need widgets."""
        from IPython.display import display

        if self._cell:
            self._cell.update(panel)
        else:
            self._cell = display(panel, display_id=True)

    def _panel(self, summary: Summary) -> Table:
        shown = figures(summary)
        table = Table(box=None, header_style="dim", pad_edge=False)
        for name in shown:
            table.add_column(name, justify="right")
        table.add_row(*shown.values())
        status = Table.grid(padding=(0, 2))
        cells: list[RenderableType] = [Text(summary.state, style="bold")]
        if (done := _fraction_done(summary, self._limits, self._past_seconds)) is not None:
            cells += [ProgressBar(1, done, width=48), f"{min(done, 1):.0%}"]
        status.add_row(*cells)
        panel = Table.grid()
        for row in (Text(), table, status):
            panel.add_row(row)
        return panel
