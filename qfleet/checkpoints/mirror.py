"""Copies checkpoints to their mirror in the background, and back when a run has lost its own."""

import threading
from contextlib import suppress

from qfleet.core.errors import BadInputError
from qfleet.storage.manifest import DamagedError, Manifest
from qfleet.storage.store import Store, reaching

_RETRY_SECONDS = 10
_MOST_BEHIND = 3


class Mirror:
    """It has its own thread, so one that is slow or down holds up no local checkpoint."""

    def __init__(self, local: Store, url: str, keep: int, resumed_from: int) -> None:
        self._local, self._url, self._keep = local, url, keep
        self._resumed_from = self._reached = resumed_from  # the numbers of checkpoints
        self._error: str | None = None
        self._changed = threading.Condition()
        self._wanted: Manifest | None = None
        self._sent: set[str] = set()
        self._closed = False
        threading.Thread(target=self._keep_up, name="mirror", daemon=True).start()

    @property
    def trouble(self) -> str | None:
        wanted = self._wanted
        if wanted and (self._error or wanted.number - self._reached > _MOST_BEHIND):
            return f"Checkpoints do not reach the mirror. {self._error or 'It is too slow.'}"
        return None

    def send(self, manifest: Manifest) -> None:
        """It takes the place of any that is still waiting."""
        with self._changed:
            self._wanted = manifest
            self._changed.notify_all()

    def caught_up(self, seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self._wanted is None, seconds)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _keep_up(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._wanted or self._closed)
                if self._closed or (manifest := self._wanted) is None:
                    return
            try:
                self._copy(manifest)
            except Exception as error:  # each of fsspec's back ends has errors of its own
                with self._changed:
                    if self._wanted is manifest or not isinstance(error, DamagedError):
                        self._error = f"{type(error).__name__}: {error}"  # else it was just pruned
                    if self._wanted is manifest and not self._closed:
                        self._changed.wait(_RETRY_SECONDS)
            else:
                with self._changed:
                    self._wanted = None if self._wanted is manifest else self._wanted
                    self._error, self._reached = None, manifest.number
                    self._changed.notify_all()

    def _copy(self, manifest: Manifest) -> None:
        """An object that no manifest there vouches for may be torn, so it is sent again."""
        remote = Store.at(self._url)
        there = list(remote.manifests())
        if any(each.run_id != manifest.run_id for each in there):
            raise FileExistsError("It holds another run.")
        if any(e.number > self._resumed_from and e.writer != manifest.writer for e in there):
            raise FileExistsError("It holds later checkpoints, from another copy of this run.")
        vouched = {name for each in there for name in each.objects()}
        self._sent = (self._sent | vouched) & remote.objects()
        for name in set(manifest.objects()) - self._sent:
            if self._closed:
                return
            self._sent.add(remote.put(self._local.get(name)))
        remote.commit(manifest)
        remote.prune(self._keep)


def check_unused(url: str) -> None:
    """For a new run."""
    with reaching(url):
        if Store.at(url).numbers():
            raise BadInputError(
                f"The mirror {url} already holds a run.\nAdd --resume, or give this run its own."
            )


def fetch(remote: Store, local: Store, manifest: Manifest) -> None:
    """Copies one checkpoint, or all of it that is intact."""
    for name in set(manifest.objects()):
        if not local.has_intact(name):
            with suppress(DamagedError):
                local.put(remote.get(name))
    local.commit(manifest)
