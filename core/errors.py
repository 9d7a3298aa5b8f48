"""The ways in which a command fails, and the wording they share."""

import difflib
import shlex
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class BadInputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the fix."""


class RunFailedError(RuntimeError):
    """The run cannot go on. If a role is to blame, the message holds its traceback."""


class RoleFailedError(RunFailedError):
    """A role raised, died or hung. Another start of it may do better."""

    def __init__(self, message: str, role: str = "") -> None:
        super().__init__(message)
        self.role = role


class UnreachableError(RoleFailedError):
    """A shard or the board cannot serve now. Roles wait, and the supervisor sees to it."""


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence with the nearest choice and a leading space, or nothing if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower()[:200], by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def untrusted(name: str, command: Sequence[str]) -> BadInputError:
    """`command` is what to type after `qfleet`, if any does the same."""
    typed = f"run\n  {shlex.join(['qfleet', *command, '--trust-code'])}\nor " if command else ""
    return BadInputError(
        f"This run names code to import: {name!r}. If you trust it, {typed}pass trust_code=True "
        "in Python."
    )


@contextmanager
def needing_extra(extra: str, what: str) -> Iterator[None]:
    """For the imports of something that a plain install leaves out."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise BadInputError(
            f"{what} needs {error.name}, which is an extra.\n"
            f'In qfleet\'s clone, run: pip install ".[{extra}]"'
        ) from error


@contextmanager
def blamed_on(role: str) -> Iterator[None]:
    """An error inside becomes this role's failure, unless it only passes on another's."""
    try:
        yield
    except RunFailedError:
        raise
    except (
        BadInputError,
        FloatingPointError,
    ) as error:  # wrong results, which a restart would hide
        told = error if isinstance(error, BadInputError) else traceback.format_exc()
        raise RunFailedError(f"{role} failed:\n{told}") from error
    except Exception as error:
        raise RoleFailedError(f"{role} failed:\n{traceback.format_exc()}", role) from error
