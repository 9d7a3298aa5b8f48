"""What a checkpoint is made of. It names objects by the SHA-256 of their content."""

import hashlib
import json
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, Field

from qfleet.core.errors import BadInputError
from qfleet.core.formats import spaces_of_format_1
from qfleet.core.spaces import Spaces
from qfleet.summary import Totals

FORMAT = 2
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Piece(BaseModel, frozen=True):
    """The transitions of a stored segment from `skip` on. The shard had evicted the others."""

    object: Digest
    skip: int
    count: int


class ShardPart(BaseModel, frozen=True):
    pieces: list[Piece]  # the oldest first
    priorities: Digest | None  # one for each of their transitions


class FilePart(BaseModel, frozen=True):
    size: int
    blocks: list[Digest]


class Standing(BaseModel, frozen=True):
    """The supervisor's part."""

    run_id: str
    config: str  # as in config.toml
    planned: dict[str, Any]  # the settings in it that the hardware chose
    spaces: Spaces
    totals: Totals
    incarnations: dict[str, int]  # the next for each kind of role. With the seed, all randomness.
    finished: str | None = None  # the reason, once the run has finished
    score_met: float | None = None


class Manifest(Standing, frozen=True):
    number: int
    writer: str  # which command
    learner: Digest
    rules: dict[int, Digest] = {}  # the state of each actor's exploration rule, if it has any
    shards: list[ShardPart]
    files: dict[str, FilePart]  # of the run directory

    @property
    def transitions(self) -> int:
        return sum(piece.count for shard in self.shards for piece in shard.pieces)

    def objects(self) -> Iterator[str]:
        yield self.learner
        yield from self.rules.values()
        for shard in self.shards:
            yield from (piece.object for piece in shard.pieces)
            yield from filter(None, [shard.priorities])
        for file in self.files.values():
            yield from file.blocks

    def to_bytes(self) -> bytes:
        body = self.model_dump(mode="json")
        return json.dumps(
            {"format": FORMAT, "sha256": _checksum(body), "checkpoint": body}
        ).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Manifest:
        """Raises DamagedError, or BadInputError for a format that this qfleet does not know."""
        try:
            outer = json.loads(data)
            if outer["format"] <= FORMAT and outer["sha256"] == _checksum(outer["checkpoint"]):
                body = outer["checkpoint"]
                if outer["format"] == 1:
                    body["spaces"] = spaces_of_format_1(body["spaces"])
                return cls.model_validate(body)
            newer = outer["format"] > FORMAT
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise DamagedError("its manifest is torn") from error
        if newer:
            raise BadInputError(
                f"This run has a checkpoint of format {outer['format']}, and this qfleet reads "
                f"{FORMAT}.\nResume it with a newer qfleet."
            )
        raise DamagedError("its manifest fails its checksum")


class DamagedError(Exception):
    """Part of a checkpoint is missing, or is not what was written."""


def _checksum(body: object) -> str:
    return digest(json.dumps(body, sort_keys=True).encode())
