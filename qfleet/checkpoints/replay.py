"""Moves the replay memory between shards and a store, a segment at a time."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import safetensors.numpy

from qfleet.core.spaces import Array, Spaces
from qfleet.replay_service.links import ShardLink
from qfleet.replay_service.segments import Segment
from qfleet.replay_service.shard import Shard
from qfleet.storage.manifest import DamagedError, Manifest, Piece, ShardPart
from qfleet.storage.store import Store


@dataclass(frozen=True)
class Stored:
    """A segment that is in the store, and the keys that its transitions have in a live shard."""

    object: str
    keys: range


def save_shard(
    shard: ShardLink, stored: list[Stored], put: Callable[[bytes], str]
) -> tuple[ShardPart, list[Stored]]:
    """Transitions never change, so only those after the `stored` ones are written.

    The shard works on meanwhile. The part is what it held as it gave its last segment.
    """
    stored = list(stored)
    while True:
        export = shard.call(Shard.export, stored[-1].keys.stop if stored else 0).result()
        if export.segment:
            stored.append(Stored(put(export.segment.to_bytes()), export.keys))
        if export.keys.stop == export.held.stop:
            break
    stored = [each for each in stored if each.keys.stop > export.held.start]
    pieces = []
    for each in stored:
        skip = max(export.held.start - each.keys.start, 0)
        pieces.append(Piece(object=each.object, skip=skip, count=len(each.keys) - skip))
    priorities = None
    if export.priorities is not None:
        priorities = put(safetensors.numpy.save({"priorities": export.priorities}))
    return ShardPart(pieces=pieces, priorities=priorities), stored


def restore_shards(
    store: Store, manifest: Manifest, shards: Sequence[ShardLink], indexes: Sequence[int]
) -> tuple[dict[int, list[Stored]], int]:
    """Fills some of the shards. Gives what need not be saved again, and the transitions lost.

    For another number of shards, each segment is dealt out evenly. So no shard overflows, and in
    each the oldest transitions still go first.
    """
    stored: dict[int, list[Stored]] = {index: [] for index in indexes}
    same_number, lost, dealt = len(shards) == len(manifest.shards), 0, 0
    for origin, piece, priorities in _oldest_first(store, manifest):
        if same_number and origin not in stored:
            continue
        try:
            segment = Segment.from_bytes(store.get(piece.object))
        except DamagedError:
            lost += piece.count
            continue
        held = Segment(segment.transitions[piece.skip :], segment.blocks)
        shares = {origin: piece.count} if same_number else _deal(piece.count, dealt, len(shards))
        dealt += piece.count
        for index, part, rows in _parts(held, shares, indexes, manifest.spaces):
            own = None if priorities is None else priorities[rows]
            keys = shards[index].call(Shard.restore, part, own).result()
            if same_number:
                stored[index].append(
                    Stored(piece.object, range(keys.start - piece.skip, keys.stop))
                )
    return stored, lost


def fill_shards(
    segments: Iterable[Segment], spaces: Spaces, shards: Sequence[ShardLink], indexes: Sequence[int]
) -> None:
    """With a data set. A shard that starts again gets the same share of it."""
    dealt = 0
    for segment in segments:
        shares = _deal(count := len(segment.transitions), dealt, len(shards))
        dealt += count
        for index, part, _ in _parts(segment, shares, indexes, spaces):
            shards[index].call(Shard.restore, part, None).result()


def _parts(
    segment: Segment, shares: dict[int, int], indexes: Sequence[int], spaces: Spaces
) -> Iterator[tuple[int, Segment, slice]]:
    """For each of the shards at `indexes`, its share and the rows that it was cut from."""
    for (index, count), end in zip(
        shares.items(), itertools.accumulate(shares.values()), strict=True
    ):
        if count and index in indexes:
            rows = slice(end - count, end)
            yield index, Segment.cut(segment.transitions[rows], segment.blocks, spaces), rows


def _deal(count: int, dealt: int, shards: int) -> dict[int, int]:
    """As if one by one, from the last shard down: the last ones have the spare capacity."""
    return {
        index: (dealt + count + index) // shards - (dealt + index) // shards
        for index in range(shards)
    }


def _oldest_first(store: Store, manifest: Manifest) -> Iterator[tuple[int, Piece, Array | None]]:
    """Each piece, with its shard and its priorities."""
    found = []
    for origin, part in enumerate(manifest.shards):
        priorities, start, size = None, 0, sum(piece.count for piece in part.pieces)
        if part.priorities:
            with suppress(DamagedError):
                priorities = safetensors.numpy.load(store.get(part.priorities))["priorities"]
        for piece in part.pieces:
            own = None if priorities is None else priorities[start : start + piece.count]
            found.append((start / size, origin, piece, own))
            start += piece.count
    return (each[1:] for each in sorted(found, key=lambda each: each[:2]))
