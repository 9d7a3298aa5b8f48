"""Episodes in a Minari data set."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from qfleet.actors.gym_spaces import read_actions, read_parts
from qfleet.core.errors import BadInputError, needing_extra
from qfleet.core.factories import users_code
from qfleet.core.settings import Settings
from qfleet.core.spaces import MASK, Spaces
from qfleet.datasets.rows import Rows, blaming, segments_of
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
        for rows in self._rows():
            yield from segments_of(rows, self.path, spaces, settings)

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


def _cut(observations: Any, rows: slice | int) -> Any:
    if isinstance(observations, dict):
        return {key: _cut(each, rows) for key, each in observations.items()}
    if isinstance(observations, tuple):
        return tuple(_cut(each, rows) for each in observations)
    return observations[rows]
