"""The folder that a run's roles on one machine share."""

import os
from pathlib import Path

from qfleet.core.errors import RunFailedError


def claim(directory: Path) -> None:
    """Its name is the same on every node, so on one that is shared another user may be first."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if directory.lstat().st_uid != os.getuid():
        raise RunFailedError(f"{directory} belongs to another user, who could change its weights.")
