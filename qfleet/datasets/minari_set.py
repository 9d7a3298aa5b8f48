"""Episodes in a Minari data set."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qfleet.actors.gym_spaces import read_actions, read_parts
from qfleet.core.errors import BadInputError, needing_extra
from qfleet.core.experience import STEP
from qfleet.core.factories import users_code
from qfleet.core.settings import Settings
from qfleet.core.spaces import MASK, Spaces
from qfleet.datasets.rows import CHUNK_BYTES, Rows, blaming, segments_of
from qfleet.replay_service.segments import Segment

METADATA = "metadata.json"


class MinariSet:
    def __init__(self, path: Path) -> None:
        self.path, self.choices = path, dict[str, Any]()
        with needing_extra("minari", "A Minari data set"):
            import minari
        with users_code(f"Cannot read the data set in {path}"):
            # To find spaces that are not stored, Minari would import the code that the data names.
            for field in {"observation_space", "action_space"} - json.loads(
                (path / METADATA).read_bytes()
            ).keys():
                raise BadInputError(f"{path / METADATA} has no `{field}`.")
            self._episodes = minari.MinariDataset(path)
            self.count = int(self._episodes.total_steps)
        if not self.count:
            raise BadInputError(f"The data set in {path} is empty.")

    def own_spaces(self) -> Spaces:
        first = next(self._rows())
        with blaming(self.path, "action_space"):
            actions = read_actions(self._episodes.action_space)
        with blaming(self.path, "observation_space"):
            parts, mask_keys, _ = read_parts(
                self._episodes.observation_space, _cut(first.observations, 0)
            )
        return Spaces(
            parts, actions, 1, bool(mask_keys) or first.action_masks is not None, mask_keys
        )

    def segments(self, spaces: Spaces, settings: Settings) -> Iterator[Segment]:
        """Short episodes are joined, since each segment costs a call to each shard."""
        waiting, size = list[Rows](), 0
        for rows in self._rows():
            if size >= CHUNK_BYTES:
                yield from segments_of(self._joined(waiting), self.path, spaces, settings)
                waiting, size = [], 0
            waiting.append(rows)
            size += len(rows.actions) * (spaces.frame_bytes + STEP.itemsize)
        if waiting:
            yield from segments_of(self._joined(waiting), self.path, spaces, settings)

    def _joined(self, episodes: list[Rows]) -> Rows:
        with users_code(f"The episodes in {self.path} differ in form"):
            return Rows(**_end_to_end([vars(each) for each in episodes]))

    def _rows(self) -> Iterator[Rows]:
        before, after = slice(None, -1), slice(1, None)
        with users_code(f"Cannot read the data set in {self.path}"):
            for episode in filter(len, self._episodes.iterate_episodes()):
                masks = (episode.infos or {}).get(MASK)
                yield Rows(
                    _cut(episode.observations, before),
                    np.asarray(episode.actions),
                    np.asarray(episode.rewards),
                    _cut(episode.observations, after),
                    np.asarray(episode.terminations),
                    np.asarray(episode.truncations),
                    *(() if masks is None else (masks[before], masks[after])),
                )


def _end_to_end(trees: Sequence[Any]) -> Any:
    if isinstance(first := trees[0], dict):
        return {key: _end_to_end([each[key] for each in trees]) for key in first}
    if isinstance(first, tuple):
        return tuple(map(_end_to_end, zip(*trees, strict=True)))
    return None if first is None else np.concatenate(trees)


def _cut(observations: Any, rows: slice | int) -> Any:
    if isinstance(observations, dict):
        return {key: _cut(each, rows) for key, each in observations.items()}
    if isinstance(observations, tuple):
        return tuple(_cut(each, rows) for each in observations)
    return observations[rows]
