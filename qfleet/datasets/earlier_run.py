"""The replay memory in an earlier run's last checkpoint."""

import tomllib
from collections.abc import Iterator
from pathlib import Path

from qfleet.core.errors import BadInputError
from qfleet.core.settings import Settings
from qfleet.core.spaces import Spaces
from qfleet.replay_service.segments import Segment
from qfleet.run_files import CHECKPOINTS
from qfleet.storage.manifest import DamagedError
from qfleet.storage.store import Store, reaching

# Its transitions were built with these, and cannot be taken apart again.
_BUILT_IN = (("algorithm", "gamma"), ("algorithm", "n_step"), ("env", "clip_rewards"))


class EarlierRun:
    def __init__(self, path: Path) -> None:
        self.path, self._store = path, Store.local(path / CHECKPOINTS)
        with reaching(str(path)):
            manifest = next(self._store.manifests(), None)
        self._pieces = (
            [piece for shard in manifest.shards for piece in shard.pieces] if manifest else []
        )
        if not (manifest and self._pieces):
            raise BadInputError(f"The run in {path} has no checkpoint with any replay in it.")
        self._spaces, self.count = manifest.spaces, manifest.transitions
        config = tomllib.loads(manifest.config)
        self.choices = {f"{section}.{name}": config[section][name] for section, name in _BUILT_IN}
        self.choices |= {"env.frame_stack": self._spaces.stack} if self._spaces.stack > 1 else {}

    def own_spaces(self) -> Spaces:
        return self._spaces

    def segments(self, spaces: Spaces, settings: Settings) -> Iterator[Segment]:
        if spaces != self._spaces:
            raise BadInputError(
                f"The replay in {self.path} is of other spaces than {settings.env.id} has.\n"
                f"The replay: {self._spaces}\nThe environment: {spaces}"
            )
        for section, name in _BUILT_IN:
            if getattr(getattr(settings, section), name) != (
                then := self.choices[f"{section}.{name}"]
            ):
                raise BadInputError(
                    f"The replay in {self.path} was built with {section}.{name} at {then}.\n"
                    "Leave that setting out."
                )
        for piece in self._pieces:
            try:
                whole = Segment.from_bytes(self._store.get(piece.object))
            except DamagedError as error:
                raise BadInputError(
                    f"The replay in {self.path} is damaged, or its run is live: {error}."
                ) from error
            yield Segment.cut(whole.transitions[piece.skip :], whole.blocks, spaces)
