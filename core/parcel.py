"""Carries a value to another process, on any node, with the user's own code that it needs.

Installed packages are not carried. Parcels go only from a run to its own processes, never to disk.
"""

import importlib.abc
import importlib.machinery
import importlib.util
import os
import pickle
import sys
import sysconfig
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from qfleet.core import factories

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_NOT_CARRIED = ("qfleet", "__main__", "__mp_main__")  # cloudpickle sends a script's code by value


@dataclass(frozen=True)
class Source:
    file: str | None  # None for a folder with no __init__.py
    code: bytes
    folders: list[str] | None  # of a package


def own_sources() -> dict[str, Source]:
    """Of the modules that have been imported and are not installed, and of their packages."""
    sources = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and name.partition(".")[0] not in _NOT_CARRIED and _is_own(file):
            with suppress(OSError):
                sources[name] = Source(file, Path(file).read_bytes(), _folders(module))
    for name in list(sources):
        while (name := name.rpartition(".")[0]) and name not in sources:
            sources[name] = Source(None, b"", _folders(sys.modules.get(name)) or [])
    return sources


def _is_own(file: str) -> bool:
    if "site-packages" in file or "dist-packages" in file or not file.endswith(".py"):
        return False
    return not Path(file).is_relative_to(_STANDARD_LIBRARY)


def _folders(module: ModuleType | None) -> list[str] | None:
    folders = getattr(module, "__dict__", {}).get("__path__")
    return None if folders is None else list(folders)


def pack(
    value: object, names: Iterable[str] = (), sources: Mapping[str, Source] | None = None
) -> bytes:
    """`names` are of factories that will be loaded there. `sources` were imported elsewhere."""
    with factories.users_code(
        "Your code cannot be sent to another process",
        "Open files, locks and connections inside the factory, not beside it.",
    ):
        content = cloudpickle.dumps((value, {name: factories.load(name) for name in names}))
    path = [str(Path(folder).absolute()) for folder in sys.path]
    return pickle.dumps(({**(sources or {}), **own_sources()}, path, Path.cwd(), content))


def unpack(parcel: bytes) -> Any:
    """This process takes on the sender's folder and import path, as far as they exist here."""
    sources, path, folder, content = pickle.loads(parcel)
    sys.meta_path.insert(0, _Carried(sources))
    sys.path += [each for each in path if each not in sys.path]
    with suppress(OSError):
        os.chdir(folder)
    value, given = pickle.loads(content)
    factories.GIVEN.update(given)
    return value


class _Carried(importlib.abc.MetaPathFinder):
    """Every role runs the code as it was when the run began, under its files' own names."""

    def __init__(self, sources: Mapping[str, Source]) -> None:
        self._sources = sources

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if (source := self._sources.get(name)) is None:
            return None
        loader = _Loader(name, source.file, source.code) if source.file else None
        spec = importlib.machinery.ModuleSpec(name, loader, origin=source.file)
        spec.has_location, spec.submodule_search_locations = bool(loader), source.folders
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def __init__(self, name: str, file: str, code: bytes) -> None:
        super().__init__(name, file)
        self._code = code

    def get_data(self, path: str) -> bytes:
        return self._code if path == self.path else super().get_data(path)

    def path_stats(self, path: str) -> Mapping[str, Any]:
        raise OSError  # so that no .pyc is read or written
