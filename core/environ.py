"""Changes to this process's environment variables, and undoing them."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


def set_environment(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def with_import_path() -> dict[str, str]:
    """The environment for another Python that must find the modules which this one does."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}


@contextmanager
def environment_kept() -> Iterator[None]:
    """Ray and Gymnasium set variables as they are imported or started."""
    before = dict(os.environ)
    try:
        yield
    finally:
        changed = {name for name, _ in before.items() ^ os.environ.items()}
        set_environment({name: before.get(name) for name in changed})
