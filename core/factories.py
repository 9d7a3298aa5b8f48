"""Users' own code, by name: `path/file.py:make`, `package.module:make`, or a callable itself."""

import importlib
import importlib.util
import inspect
import operator
import re
import sys
import traceback
import uuid
from annotationlib import Format
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

from qfleet.core.errors import BadInputError, did_you_mean
from qfleet.core.file_modules import import_file

type Factory = Callable[..., Any]

# Callables that this process has been handed. Using one imports nothing, so it needs no trust.
GIVEN: dict[str, Factory] = {}
_importing: ContextVar[str | None] = ContextVar("importing", default=None)


def is_factory(name: str) -> bool:
    return ":" in name


def needs_import(name: str) -> bool:
    return is_factory(name) and name not in GIVEN


def name_of(code: str | Factory) -> str:
    return _give(code) if callable(code) else absolute(code)


def _give(factory: Factory) -> str:
    """A name for a callable. Where another process could import it, the name says how."""
    module = sys.modules.get(getattr(factory, "__module__", None) or "")
    own_name = getattr(factory, "__qualname__", type(factory).__name__)
    where = module.__name__ if module else "__main__"
    if where == "__main__" and str(getattr(module, "__file__", "")).endswith(".py"):
        where = str(Path(str(module and module.__file__)).absolute())
    name = f"{where}:{own_name}"
    is_redefined = GIVEN.get(name, factory) is not factory  # earlier runs mean the earlier one
    if is_redefined or getattr(module, own_name, None) is not factory:  # a lambda, say
        earlier = (each for each, given in GIVEN.items() if given is factory)
        name = next(earlier, f"{name}@{uuid.uuid4().hex[:8]}")
    GIVEN[name] = factory
    return name


def absolute(name: str) -> str:
    """As it is stored: it must mean the same code from any folder."""
    where, colon, attribute = name.strip().rpartition(":")
    if _is_file(where):
        where = str(Path(where).expanduser().absolute())
    return where + colon + attribute


def identity(name: str) -> str:
    """What stays the same when a project moves, or a script is run again."""
    return Path(name.strip()).name.partition("@")[0] if is_factory(name) else name.strip()


def is_lost(name: str) -> bool:
    """Whether only the process that named it could ever find it."""
    return "@" in name.rpartition(":")[2] or name.startswith("__main__:")


def load(name: str) -> Factory:
    if name in GIVEN:
        return GIVEN[name]
    where, _, attribute = name.rpartition(":")
    if is_lost(name):
        raise BadInputError(
            f"{name} was a callable in the program that trained, and cannot be imported.\n"
            "Give it again, or as file.py:make: by env or torso, or to a resume by its setting."
        )
    module = import_module(where)
    try:
        factory: Factory = operator.attrgetter(attribute)(module)
    except AttributeError:
        names = [each for each, value in vars(module).items() if callable(value)]
        raise BadInputError(
            f"There is no {attribute!r} in {where}.{did_you_mean(attribute, names)}"
        ) from None
    if not callable(factory):
        raise BadInputError(
            f"{name} is a {type(factory).__name__}. Name a function or a class that makes one."
        )
    return factory


def takes(factory: Factory, argument: str) -> bool:
    if argument in getattr(factory, "keywords", ()):  # a partial has settled it
        return False
    try:
        return argument in signature(factory).parameters
    except TypeError, ValueError:  # some built-in callables have no signature
        return False


def signature(factory: Factory) -> inspect.Signature:
    """Its annotations may name what only a type checker imports."""
    return inspect.signature(factory, annotation_format=Format.STRING)


def import_module(where: str) -> ModuleType:
    """A module's name, or a file's path."""
    hint = "It must be installed, on PYTHONPATH or in this folder."
    if _is_file(where):
        hint = ""
        if not Path(where).is_file():
            raise BadInputError(f"There is no file {where}.")
    token = _importing.set(where)
    try:
        with users_code(f"Cannot import {where!r}", hint):
            return import_file(Path(where)) if _is_file(where) else importlib.import_module(where)
    finally:
        _importing.reset(token)


def refuse_while_importing() -> None:
    """A script that defines a factory and trains with it must not train again when imported."""
    if where := _importing.get():
        raise BadInputError(
            f"Importing {where} would start a run.\n"
            'Put its call of qfleet under `if __name__ == "__main__":`.'
        )


@contextmanager
def users_code(what_failed: str, hint: str = "") -> Iterator[None]:
    """An error inside is bad input. The message gives its place, and not a whole traceback."""
    try:
        yield
    except BadInputError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [
            f for f in frames if not re.search(r"^<frozen|contextlib|[/\\]qfleet[/\\]", f.filename)
        ]
        place = [f"It was raised at {each.filename}, line {each.lineno}." for each in own[-1:]]
        lines = [f"{what_failed}: {type(error).__name__}: {error}", *place, hint]
        raise BadInputError("\n".join(filter(None, lines))) from error


def _is_file(where: str) -> bool:
    return where.lower().endswith(".py")
