"""The two ways a command fails, and the wording they share."""

import difflib
from collections.abc import Iterable


class BadInputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the fix."""


class RunFailedError(RuntimeError):
    """A role raised, died or hung. The message names it and holds its traceback."""


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence with the nearest choice and a leading space, or nothing if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower()[:200], by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
