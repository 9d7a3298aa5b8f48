"""The run directory's own files in a checkpoint, so that a mirror alone can bring them back."""

from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from qfleet.run_files import BEST, EVALUATIONS, LATEST, METRICS, PROVENANCE, replace_file
from qfleet.storage.manifest import DamagedError, FilePart, Manifest, digest
from qfleet.storage.store import Store

_BLOCK_BYTES = 2**20
_GROWING, _REPLACED = (METRICS, EVALUATIONS, PROVENANCE), (BEST, LATEST)


def growing_sizes(run: Path) -> dict[str, int]:
    """To be taken between two of the supervisor's writes, where these files end with a line."""
    return {name: (run / name).stat().st_size for name in _GROWING if (run / name).exists()}


def save_files(
    run: Path, sizes: dict[str, int], before: dict[str, FilePart], put: Callable[[bytes], str]
) -> dict[str, FilePart]:
    """The full blocks of a growing file are those of the checkpoint `before`."""
    parts = {}
    for name in _REPLACED:
        if (run / name).exists():
            data = (run / name).read_bytes()
            parts[name] = FilePart(size=len(data), blocks=[put(data)])
    for name, size in sizes.items():
        old = before.get(name)
        blocks = old.blocks[: old.size // _BLOCK_BYTES] if old and old.size <= size else []
        with (run / name).open("rb") as file:
            for start in range(file.seek(len(blocks) * _BLOCK_BYTES), size, _BLOCK_BYTES):
                blocks.append(put(file.read(min(size - start, _BLOCK_BYTES))))
        parts[name] = FilePart(size=size, blocks=blocks)
    return parts


def restore_files(run: Path, store: Store, manifest: Manifest, outdated: Collection[str]) -> None:
    """Writes those that are missing or `outdated`, and logs that differ from their copy."""
    for name in (*_GROWING, *_REPLACED):
        part, path = manifest.files.get(name), run / name
        if part and (
            name in outdated
            or not path.exists()
            or (name in _GROWING and not _begins_with(path, part))
        ):
            with suppress(DamagedError):
                replace_file(path, b"".join(map(store.get, part.blocks)))


def _begins_with(path: Path, part: FilePart) -> bool:
    with path.open("rb") as file:
        sizes = (
            min(part.size - start, _BLOCK_BYTES) for start in range(0, part.size, _BLOCK_BYTES)
        )
        return [digest(file.read(size)) for size in sizes] == part.blocks
