"""Numbers each start of a role. No number is used twice in a run, resumes included."""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from qfleet.run_files import INCARNATIONS, replace_file


class Incarnations:
    """Checkpoints hold them too, but starts since the last checkpoint must also count."""

    def __init__(self, run: Path, checkpointed: Mapping[str, int]) -> None:
        self._file = run / INCARNATIONS
        self.next = Counter(checkpointed)
        with suppress(OSError, ValueError, TypeError):
            self.next |= Counter(json.loads(self._file.read_bytes()))
        self._saved = self.next.copy()

    def take(self, role: str) -> int:
        self.next[role] += 1
        return self.next[role] - 1

    def save(self) -> None:
        """Before any that were taken is started."""
        if self.next != self._saved:
            with suppress(OSError):  # a full disk must not keep a role from starting
                replace_file(self._file, json.dumps(self.next).encode())
                self._saved = self.next.copy()
