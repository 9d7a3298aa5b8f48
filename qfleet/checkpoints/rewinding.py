"""Puts a run directory back to the moment of its checkpoint."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from qfleet import commands
from qfleet.checkpoints.files import restore_files
from qfleet.checkpoints.mirror import fetch
from qfleet.checkpoints.resuming import Past
from qfleet.core.errors import BadInputError
from qfleet.core.policy_file import read_policy
from qfleet.run_files import BEST, CHECKPOINTS, EVALUATIONS, LATEST, LOGS, METRICS
from qfleet.storage.store import Store, reaching
from qfleet.summary import Totals

_ABANDONED = "abandoned-metrics.jsonl"


def rewind(past: Past) -> Totals:
    """Gives the totals to go on from. Evaluations and the best policy stay: they did happen."""
    run, manifest, store = past.path, past.manifest, Store.local(past.path / CHECKPOINTS)
    totals = manifest.totals if manifest else Totals()
    commands.forget(run, before_ns=past.found_at_ns)
    if manifest:
        if past.mirror:
            with reaching(past.mirror.url):
                fetch(past.mirror, store, manifest)
        if past.marred_mirror:
            with suppress(BadInputError), reaching(past.marred_mirror.url):
                past.marred_mirror.drop_after(manifest.number)
        store.drop_after(manifest.number)
        own, copied = _best_score(run), totals.best_eval_return_mean
        outdated = {LATEST} if past.mirror else set()
        if copied is not None and (own is None or own < copied):
            outdated.add(BEST)
        restore_files(run, store, manifest, outdated)
    _end_with_a_line(run / EVALUATIONS)
    seconds = _cut_metrics(run, manifest.files[METRICS].size if manifest else 0, totals)
    return replace(totals, seconds=seconds, best_eval_return_mean=_best_score(run))


def _best_score(run: Path) -> float | None:
    with suppress(BadInputError):
        return read_policy(run / BEST).card.score
    return None


def _cut_metrics(run: Path, known_bytes: int, totals: Totals) -> float:
    """Lines about work that is lost move to the logs. Gives the seconds of the last that stays."""
    seconds = totals.seconds
    if not (run / METRICS).exists():
        return seconds
    with (run / METRICS).open("r+b") as file:
        end = file.seek(min(known_bytes, file.seek(0, 2)))
        with suppress(ValueError, KeyError, TypeError):
            for line in file:
                figures = json.loads(line)
                if figures["env_steps"] > totals.counts["env_steps"] or not line.endswith(b"\n"):
                    break
                end, seconds = end + len(line), max(seconds, figures["seconds"])
        file.seek(end)
        if lost := file.read():
            with (run / LOGS / _ABANDONED).open("ab") as log:
                log.write(lost.rstrip(b"\n") + b"\n")
            file.truncate(end)
    return seconds


def _end_with_a_line(path: Path) -> None:
    if path.exists() and not (text := path.read_bytes()).endswith(b"\n"):
        with path.open("r+b") as file:
            file.truncate(text.rfind(b"\n") + 1)
