"""Writes a run's checkpoints in the background, and brings roles back from them."""

import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from qfleet.checkpoints.files import growing_sizes, save_files
from qfleet.checkpoints.mirror import Mirror
from qfleet.checkpoints.replay import Stored, fill_shards, restore_shards, save_shard
from qfleet.config.resolve import Job
from qfleet.core.board.messages import Counts, LearnerState
from qfleet.core.errors import RoleFailedError, UnreachableError
from qfleet.replay_service.links import ShardLink
from qfleet.run_files import CHECKPOINTS
from qfleet.storage.manifest import DamagedError, FilePart, Manifest, Standing
from qfleet.storage.store import Store


class RoleStates(NamedTuple):
    learner: LearnerState
    rules: dict[int, bytes]  # by actor


class Keeper:
    def __init__(self, run: Path, job: Job, say: Callable[[str], None]) -> None:
        settings, self._job = job.settings.checkpoint, job
        self._run, self._keep, self._say = run, settings.keep, say
        self._store = Store.local(run / CHECKPOINTS)
        self.latest = next(self._store.manifests(), None)
        self.mirror, self._writer = None, uuid.uuid4().hex
        self._number = max(self._store.numbers(), default=0)
        if settings.mirror and self._keep:
            self.mirror = Mirror(self._store, settings.mirror, self._keep, self._number)
        self._stored: dict[int, list[Stored]] = {}
        self._files: dict[str, FilePart] = {}
        self.trouble: str | None = None
        self._thread = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[bool] | None = None
        self._abandoned = threading.Event()
        self._lock = threading.Lock()  # nothing is read back while a checkpoint is committed

    @property
    def busy(self) -> bool:
        return self._writing is not None and not self._writing.done()

    def write(
        self, standing: Standing, state: RoleStates, shards: Sequence[ShardLink]
    ) -> Future[bool]:
        """Begins a checkpoint. The result is whether it was made."""
        sizes = growing_sizes(self._run)
        self._abandoned = abandoned = threading.Event()
        write = partial(self._write, standing, state, shards, sizes, abandoned)
        self._writing = self._thread.submit(self._try, write)
        return self._writing

    def learner(self) -> tuple[Counts, bytes | None]:
        """The newest state that is intact, with its counts."""
        with self._lock:
            for manifest in self._store.manifests():
                with suppress(DamagedError):
                    counts = manifest.totals.counts
                    own = Counts(samples=counts["samples"], updates=counts["updates"])
                    return own, self._store.get(manifest.learner)
        return Counts(), None

    def rule(self, actor: int) -> bytes | None:
        """An actor that is new takes after one of the others."""
        with self._lock, suppress(DamagedError):
            if rules := self.latest.rules if self.latest else {}:
                return self._store.get(rules.get(actor) or list(rules.values())[actor % len(rules)])
        return None

    def restore(self, shards: Sequence[ShardLink], indexes: Sequence[int]) -> None:
        """Fills shards that have just started."""
        with self._lock:
            self._abandoned.set()  # a checkpoint under way would mix two incarnations' keys
            stored, lost = {index: list[Stored]() for index in indexes}, 0
            if self.latest:
                stored, lost = restore_shards(self._store, self.latest, shards, indexes)
            else:
                fill_shards(self._job.data, self._job.task.spaces, shards, indexes)
            self._stored |= stored
        if lost:
            self._say(f"Replay lacks {lost:,} transitions whose files are damaged.")

    def close(self) -> None:
        """Before the runtime goes: a call to a Ray that has ended would start another."""
        self._abandoned.set()
        self._thread.shutdown(cancel_futures=True)
        if self.mirror:
            self.mirror.close()

    def _try(self, write: Callable[[], None]) -> bool:
        """A checkpoint that fails leaves the earlier ones as they were, and nothing of its own."""
        try:
            write()
        except CancelledError, UnreachableError:  # the supervisor sees to the role
            return False
        except (OSError, RoleFailedError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            self.trouble = f"The last checkpoint could not be written: {cause}."
            return False
        finally:
            with self._lock, suppress(OSError):
                self._store.prune(self._keep)
        self.trouble = None
        return True

    def _write(
        self,
        standing: Standing,
        state: RoleStates,
        shards: Sequence[ShardLink],
        sizes: dict[str, int],
        abandoned: threading.Event,
    ) -> None:
        def put(data: bytes) -> str:
            if abandoned.is_set():
                raise CancelledError
            return self._store.put(data)

        saved = [save_shard(shard, self._stored[index], put) for index, shard in enumerate(shards)]
        counts = standing.totals.counts | {
            "updates": state.learner.updates,
            "samples": state.learner.samples,
        }
        manifest = Manifest(
            **dict(standing) | {"totals": replace(standing.totals, counts=counts)},
            number=self._number + 1,
            writer=self._writer,
            learner=put(state.learner.data),
            rules=(self.latest.rules if self.latest else {})
            | {actor: put(data) for actor, data in state.rules.items()},
            shards=[part for part, _ in saved],
            files=save_files(self._run, sizes, self._files, put),
        )
        with self._lock:
            if abandoned.is_set():
                raise CancelledError
            self._store.commit(manifest)
            self._stored = {index: stored for index, (_, stored) in enumerate(saved)}
            self.latest, self._number, self._files = manifest, manifest.number, manifest.files
        if self.mirror:
            self.mirror.send(manifest)
