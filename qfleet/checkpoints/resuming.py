"""Works out how a stored run goes on: from which checkpoint, and with which settings.

Nothing here writes, so a refusal leaves the run as it was.
"""

import json
import time
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from qfleet.actors.atari import find_game
from qfleet.actors.tasks import names_code
from qfleet.checkpoints.recovery import recover
from qfleet.config.choices import Choices, flatten, read_toml, up_to_date, validate
from qfleet.config.hardware import Hardware
from qfleet.config.logged import OF_THE_MODE
from qfleet.config.resolve import Job, resolve
from qfleet.core import factories
from qfleet.core.errors import BadInputError, untrusted
from qfleet.core.settings import LimitSettings
from qfleet.datasets import locate
from qfleet.run_files import CHECKPOINTS, CONFIG, LATEST, LOCK, SUMMARY, lock
from qfleet.storage.manifest import Manifest
from qfleet.storage.store import Store, reaching

MIRROR = "checkpoint.mirror"
# Weights and stored transitions mean nothing under other values of these.
_FIXED = (
    "seed",
    "env.",
    "network.",
    "algorithm.gamma",
    "algorithm.n_step",
    "algorithm.stop_at",
    "learner.optimizer",
    "learner.kwargs",
    "replay.dataset",
)
_FREE = ("env.max_instances", "env.threads", "env.check_bounds")


@dataclass
class Past:
    """What there is of a run."""

    path: Path
    lock: BinaryIO | None = None  # held, if the directory is there
    manifest: Manifest | None = None
    mirror: Store | None = None  # set if the checkpoint must be fetched from it
    marred_mirror: Store | None = None  # set if its later checkpoints are damaged
    found_at_ns: int = field(default_factory=time.time_ns)
    stored: Choices = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@contextmanager
def find_past(path: Path, mirror_url: str | None) -> Iterator[Past | None]:
    """None if neither the directory nor the mirror holds a run."""
    with ExitStack() as cleanup:
        past = Past(path)
        if (path / LOCK).exists() or any(path.glob(f"{CHECKPOINTS}/checkpoint-*.json")):
            past.lock = cleanup.enter_context(lock(path))
            with reaching(str(path)):
                recovery = recover(Store.local(path / CHECKPOINTS))
            past.manifest, past.notes = recovery.manifest, recovery.notes
        if past.lock and (path / CONFIG).exists():
            past.stored = read_toml(path / CONFIG)
        if url := mirror_url or past.stored.get(MIRROR):
            _look_in_mirror(past, validate({MIRROR: url}).checkpoint.mirror or "")
        if past.notes and not past.manifest:
            lines = [*past.notes[:3], "No checkpoint is left to resume from. Nothing was changed."]
            raise BadInputError("\n".join(lines))
        if past.manifest and not past.stored:
            past.stored = _settings_of(past.manifest)
        yield past if past.stored else None


def _look_in_mirror(past: Past, url: str) -> None:
    own = past.manifest
    try:
        with reaching(url):
            mirror = Store.at(url)
            newest = next(mirror.manifests(), None)
            ours = not (own and newest) or own.run_id == newest.run_id
            if ours and (not own or past.notes or (newest and newest.number > own.number)):
                found = recover(mirror)
                past.notes += [f"In the mirror: {note}" for note in found.notes]
                past.marred_mirror = mirror if found.notes else None
                if found.manifest and (not own or found.manifest.number >= own.number):
                    past.manifest, past.mirror = found.manifest, mirror
    except BadInputError as error:
        if not own:
            raise
        past.notes.append(str(error))
    else:
        if not ours:
            raise BadInputError(f"{url} is the mirror of another run.\nGive this one its own.")


def resolve_again(
    past: Past, typed: Choices, hardware: Hardware | None, *, trust_code: bool
) -> Job:
    """What the user typed goes over what was stored. What the hardware chose, it chooses anew."""
    manifest, before = past.manifest, validate(past.stored)
    asked = validate(typed)
    if asked.env.id and not _same_code(before.env.id, asked.env.id):
        raise _changed(past, {"env.id": (before.env.id, asked.env.id)})
    imported = {key: name for key, name in before.factories.items() if factories.needs_import(name)}
    imported |= {"env.id": before.env.id} if names_code(before.env.id) else {}
    if not trust_code and (untyped := [key for key in imported if not typed.get(key)]):
        raise untrusted(imported[untyped[0]], ["resume", str(past.path)])
    if asked.replay.dataset:  # a retry names it again
        typed = typed | {"replay.dataset": str(locate(asked.replay.dataset))}
    sized = {"fleet.envs_per_actor"} if manifest and manifest.rules else set()  # as their state is
    planned = {k: v for k, v in manifest.planned.items() if k not in sized} if manifest else {}
    kept = {key: value for key, value in past.stored.items() if planned.get(key) != value}
    if "fleet.actors" in typed and asked.is_offline != before.is_offline:
        kept = {key: value for key, value in kept.items() if not key.startswith(OF_THE_MODE)}
    if manifest and asked.limits != LimitSettings():  # new limits take over from those reached
        spent = _reached(before.limits, manifest) | ({"seconds"} if manifest.finished else set())
        kept = {k: value for k, value in kept.items() if k.removeprefix("limits.") not in spent}
    if asked.limits.score is not None:  # only a default score is polished by default
        kept.pop("eval.polish_share", None)
    job = resolve(
        before.env.id or None,
        kept | typed,
        hardware,
        checkpointed=manifest,
    )

    then = flatten((validate(_settings_of(manifest)) if manifest else before).model_dump())
    now = flatten(job.settings.model_dump())
    code = {"env.id", *before.factories, *job.settings.factories}  # a plug-in's state is its own
    named = {key for key in code if _same_code(then[key], now[key])}
    keys = sorted(
        key for key in {*then, *now} - {*_FREE, *named} if key.startswith((*_FIXED, *code, *sized))
    )
    if changes := {k: (then.get(k), now.get(k)) for k in keys if then.get(k) != now.get(k)}:
        raise _changed(past, changes)
    if manifest and manifest.spaces != job.task.spaces:
        raise BadInputError(
            f"{job.task.name} has changed since this run's checkpoint.\n"
            f"Then: {manifest.spaces}\nNow: {job.task.spaces}"
        )
    return job


def is_done(past: Past, limits: LimitSettings, *, is_retry: bool) -> str | None:
    """Why there is nothing left to do, if so. Each command has its own time, but a retry of one
    that had no other limit, and used it up, has nothing to go on to."""
    unchanged = limits == validate(past.stored).limits
    if manifest := past.manifest:
        only_time = limits == LimitSettings(seconds=limits.seconds)
        done = _reached(limits, manifest) or (is_retry and unchanged and only_time)
        return manifest.finished if done else None
    summary = {}
    with suppress(OSError, ValueError):
        summary = dict(json.loads((past.path / SUMMARY).read_bytes()))
    if summary.get("state") == "finished" and unchanged:  # it kept no checkpoints
        return str(summary.get("reason"))
    too_young = (
        summary.get("checkpoint_env_steps", 0) is None and validate(past.stored).checkpoint.keep
    )
    if (past.path / LATEST).exists() and not (too_young and summary["state"] != "finished"):
        raise BadInputError(
            f"The run in {past.path} has learned, but has no checkpoint to go on from.\n"
            "Start a new run in another directory."
        )
    return None


def _reached(limits: LimitSettings, manifest: Manifest) -> set[str]:
    counts = manifest.totals.counts
    got = {"steps": counts["env_steps"], "updates": counts["updates"], "score": manifest.score_met}
    wanted = limits.model_dump(exclude_none=True)
    return {
        n for n, value in got.items() if n in wanted and value is not None and value >= wanted[n]
    }


def _settings_of(manifest: Manifest) -> Choices:
    return up_to_date(flatten(tomllib.loads(manifest.config)), f"Checkpoint {manifest.number}")


def _same_code(then: str, now: str) -> bool:
    """A factory may have moved. One that can never be found again may come back by any name."""

    def plain(name: str) -> str:
        return find_game(name.strip().removeprefix("ale_py:")) or factories.identity(name).lower()

    return factories.is_lost(then) or plain(then) == plain(now)


def _changed(past: Past, changes: dict[str, tuple[object, object]]) -> BadInputError:
    listed = "; ".join(f"{key} was {old!r}, not {new!r}" for key, (old, new) in changes.items())
    return BadInputError(
        f"The run in {past.path} cannot go on with other values of these settings: {listed}.\n"
        "Leave them as they were, or start a new run."
    )
