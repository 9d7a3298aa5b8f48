"""What every kind of data set offers."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from qfleet.core.settings import Settings
from qfleet.core.spaces import Spaces
from qfleet.replay_service.segments import Segment


class Source(Protocol):
    path: Path
    count: int  # of transitions
    choices: dict[str, Any]  # settings that it only makes sense with

    def own_spaces(self) -> Spaces:
        """For a run with no environment."""

    def segments(self, spaces: Spaces, settings: Settings) -> Iterator[Segment]: ...
