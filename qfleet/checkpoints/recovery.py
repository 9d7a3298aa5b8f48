"""Finds the checkpoint that a run can go on from."""

from dataclasses import dataclass
from functools import cache

from qfleet.storage.manifest import DamagedError, Manifest
from qfleet.storage.store import Store


@dataclass(frozen=True)
class Recovery:
    manifest: Manifest | None  # None: there is none to go on from
    notes: list[str]  # what is damaged, for the user


def recover(store: Store) -> Recovery:
    """The newest checkpoint that is whole. It only reads.

    Checkpoints share their segments, so one bad file can mar them all. Then it is the newest whose
    learner is intact, and the rest is restored as far as it can be.
    """
    intact, marred, notes = cache(store.has_intact), [], []
    for number in store.numbers():
        try:
            manifest = store.manifest(number)
        except DamagedError as error:
            notes.append(f"Checkpoint {number} is damaged: {error}.")
            continue
        if not (bad := [name for name in set(manifest.objects()) if not intact(name)]):
            return Recovery(
                manifest, [*notes, f"Falling back to checkpoint {number}."] if notes else []
            )
        notes.append(f"Checkpoint {number} is damaged: objects/{bad[0]} is missing or corrupt.")
        marred += [manifest] * intact(manifest.learner)
    if marred:
        return Recovery(
            marred[0], [*notes, f"Using what is left of checkpoint {marred[0].number}."]
        )
    return Recovery(None, notes)
