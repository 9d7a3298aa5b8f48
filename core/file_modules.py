"""Imports a Python file by its path, so that it finds its neighbours as a script would."""

import hashlib
import importlib
import importlib.machinery
import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType

from qfleet.core.errors import BadInputError

_IMPORTED: dict[str, ModuleType] = {}  # by a digest of the path and the source
_FOLDERS: set[Path] = set()  # that they came from


def import_file(path: Path) -> ModuleType:
    """It hides no other module, and is read anew once it has been edited."""
    path, source = path.absolute(), path.read_bytes()
    digest = hashlib.sha256(bytes(path) + source).hexdigest()[:8]
    if digest in _IMPORTED:
        return _IMPORTED[digest]
    _check_neighbours(path, source)
    root, packages = path.parent, list[str]()
    while (root / "__init__.py").exists():
        root, packages = root.parent, [root.name, *packages]
    folders = list(dict.fromkeys(map(str, (root, path.parent))))
    sys.path += [folder for folder in folders if folder not in sys.path]
    importlib.invalidate_caches()
    name = ".".join([*packages, path.stem.replace(".", "_")])
    is_free = name not in sys.modules and getattr(
        importlib.util.find_spec(name), "origin", ""
    ) == str(path)
    sys.path[:0] = folders  # only for now: later they could hide a module that qfleet needs
    try:
        # Its own name where it can have it, which a process that it spawns can import.
        _IMPORTED[digest] = _run(name if is_free else f"{name}_{digest}", path, source)
    finally:
        for folder in folders:
            sys.path.remove(folder)
    _FOLDERS.add(path.parent)
    return _IMPORTED[digest]


def _check_neighbours(path: Path, source: bytes) -> None:
    for name in set(re.findall(r"(?:import|from) +(\w+)", source.decode(errors="replace"))):
        loaded = Path(getattr(sys.modules.get(name), "__file__", None) or "")
        if loaded.parent in _FOLDERS - {path.parent} and path.with_name(f"{name}.py").exists():
            raise BadInputError(
                f"{path} imports {name}, and this process already has another: {loaded}.\n"
                "Rename one, or use a new process."
            )


def _run(name: str, path: Path, source: bytes) -> ModuleType:
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        exec(loader.source_to_code(source, str(path)), vars(module))  # never a stale .pyc
    except BaseException:
        del sys.modules[name]
        raise
    return module
