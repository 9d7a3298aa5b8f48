"""Where checkpoints are kept: a run's own folder, or its mirror at an fsspec URL."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec

from qfleet.core.errors import BadInputError
from qfleet.run_files import replace_file
from qfleet.storage.manifest import DamagedError, Manifest, digest

_MANIFEST = re.compile(r"checkpoint-(\d+)\.json")
_OBJECT = re.compile(r"[0-9a-f]{64}|\.[0-9a-f]{64}\.partial")


class Store:
    """`checkpoint-N.json` and `objects/`. It never touches a file with any other kind of name."""

    def __init__(self, fs: Any, root: str, url: str) -> None:
        self.url = url
        self._fs, self._root = fs, root.rstrip("/")

    @classmethod
    def local(cls, path: Path) -> Store:
        return cls(fsspec.filesystem("file"), str(path.absolute()), str(path))

    @classmethod
    def at(cls, url: str) -> Store:
        fs, root = fsspec.url_to_fs(url)
        return cls(fs, root, url)

    def numbers(self) -> list[int]:
        """Of its checkpoints, the newest first."""
        matches = map(_MANIFEST.fullmatch, self._names(""))
        return sorted((int(match[1]) for match in matches if match), reverse=True)

    def manifest(self, number: int) -> Manifest:
        return Manifest.from_bytes(self._read(_manifest_name(number)))

    def manifests(self) -> Iterator[Manifest]:
        """Those that can be read, the newest first."""
        for number in self.numbers():
            with suppress(DamagedError):
                yield self.manifest(number)

    def get(self, name: str) -> bytes:
        if digest(data := self._read(f"objects/{name}")) != name:
            raise DamagedError(f"objects/{name[:12]}… fails its checksum")
        return data

    def has_intact(self, name: str) -> bool:
        try:
            self.get(name)
        except DamagedError:
            return False
        return True

    def put(self, data: bytes) -> str:
        self._write(f"objects/{(name := digest(data))}", data)
        return name

    def objects(self) -> set[str]:
        return set(filter(_OBJECT.fullmatch, self._names("objects")))

    def commit(self, manifest: Manifest) -> None:
        """Only once all its objects are here."""
        self._write(_manifest_name(manifest.number), manifest.to_bytes())

    def drop_after(self, number: int) -> None:
        """A run that has gone back to this checkpoint has left the later ones behind."""
        self._drop(later for later in self.numbers() if later > number)

    def prune(self, keep: int) -> None:
        """Manifests go first, so none is ever left without its objects."""
        self._drop(self.numbers()[keep:])
        needed = {name for manifest in self.manifests() for name in manifest.objects()}
        for name in self.objects() - needed:
            self._fs.rm_file(f"{self._root}/objects/{name}")

    def _drop(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._fs.rm_file(f"{self._root}/{_manifest_name(number)}")

    def _names(self, folder: str) -> list[str]:
        self._fs.invalidate_cache()
        try:
            paths = self._fs.ls(f"{self._root}/{folder}", detail=False)
        except FileNotFoundError:
            return []
        return [path.rpartition("/")[2] for path in paths]

    def _read(self, name: str) -> bytes:
        try:
            return bytes(self._fs.cat_file(f"{self._root}/{name}"))
        except FileNotFoundError as error:
            raise DamagedError(f"{name[:20]}… is missing") from error

    def _write(self, name: str, data: bytes) -> None:
        """Where a write is not atomic, the next reader's checksum or the next copy sees to it."""
        if "file" in self._fs.protocol:
            _write_durably(Path(self._root, name), data)
        else:
            self._fs.makedirs(f"{self._root}/objects", exist_ok=True)
            self._fs.pipe_file(f"{self._root}/{name}", data)


def _manifest_name(number: int) -> str:
    return f"checkpoint-{number:06}.json"


def _write_durably(path: Path, data: bytes) -> None:
    """After a power cut, a manifest must not be there without the objects written before it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, data)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """Each of fsspec's back ends has errors of its own."""
    try:
        yield
    except BadInputError, DamagedError:
        raise
    except ImportError as error:
        raise BadInputError(
            f'Cannot use {url}: {error}\nFor S3, in qfleet\'s clone run: pip install ".[s3]"'
        ) from error
    except Exception as error:
        raise BadInputError(f"Cannot use {url}: {type(error).__name__}: {error}") from error
