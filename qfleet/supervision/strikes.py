"""How long to wait before a role starts again, and when to give up on it."""

from collections import Counter
from collections.abc import Mapping

from qfleet.core.errors import RoleFailedError, RunFailedError

# An incarnation that got as far as any of these did not fail "again".
_FORGIVEN = {"seconds": 30, "env_steps": 5000, "evaluations": 1}
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 30.0


class Strikes:
    def __init__(self, most_in_a_row: int) -> None:
        self._most_in_a_row = most_in_a_row
        self._in_a_row = Counter[str]()

    def pause_after(self, failure: RoleFailedError, meters: Mapping[str, float]) -> float:
        """The first restart is at once. Each after it waits twice as long as the one before."""
        name = failure.role
        forgiven = any(meters.get(meter, 0) >= enough for meter, enough in _FORGIVEN.items())
        before = 0 if forgiven else self._in_a_row[name]
        self._in_a_row[name] = before + 1
        if before >= self._most_in_a_row:
            again = f"{name} has failed {before + 1} times in a row. The last time:\n" * (
                before > 0
            )
            raise RunFailedError(f"{again}{failure}") from failure.__cause__
        pause = _FIRST_PAUSE_SECONDS * 2.0 ** min(before - 1, 10)
        return min(pause, _LONGEST_PAUSE_SECONDS) if before else 0.0
