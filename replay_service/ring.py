"""A first-in, first-out array whose rows have ids that are never used again."""

import numpy as np

from qfleet.core.spaces import Array

_GROWTH = 1.25


class Ring:
    """Holds the ids from `start` up to `end`. It grows to what it must hold, and reuses that."""

    def __init__(self, first_id: int = 0) -> None:
        self.start = self.end = first_id
        self._rows: Array = np.empty(0)

    def __len__(self) -> int:
        return self.end - self.start

    def __getitem__(self, ids: Array) -> Array:
        rows: Array = self._rows[ids % len(self._rows)]
        return rows

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes

    def append(self, rows: Array) -> Array:
        """Returns the new rows' ids."""
        if len(self) + len(rows) > len(self._rows):
            size = int((len(self) + len(rows)) * _GROWTH)
            grown = np.empty((size, *rows.shape[1:]), rows.dtype)
            if len(self):
                held = np.arange(self.start, self.end)
                grown[held % size] = self[held]
            self._rows = grown
        ids = np.arange(self.end, self.end + len(rows))
        self._rows[ids % len(self._rows)] = rows
        self.end += len(rows)
        return ids

    def drop_before(self, first_kept: int) -> Array:
        """Returns the rows that it dropped."""
        ids = np.arange(self.start, first_kept)
        dropped = self[ids]
        if self._rows.dtype == object:
            self._rows[ids % len(self._rows)] = None
        self.start += len(ids)
        return dropped
