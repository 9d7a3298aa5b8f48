"""Groups runs by the settings that differ, and says where they cannot be compared."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from qfleet.config.provenance import fingerprint
from qfleet.reports.human import RANDOM_AND_HUMAN
from qfleet.reports.runs import UNITS, Record, differ_in_length, shared_measure

_SPEED_ALONE = ("learner.frame_cache", "learner.cuda_graph", "fleet.shared_inference")
_NO_BEARING = ("seed", "env.id", "checkpoint.", "monitor.", *_SPEED_ALONE)
_OF_ONE_GAME = ("limits.score", "learner.warm_start", "replay.dataset")
_CODE, _CHANGED = "code_sha256.", "changed_on_resume"
_PROTOCOL = (
    "eval.e",
    "eval.max",
    "eval.confirming",
    "env.sticky",
    "env.kwargs.",
    "env.max_episode",
)
_TELLING_FIRST = ("based_on", "network.head", "network.", "algorithm.", "exploration.", "replay.")


@dataclass(frozen=True)
class Group:
    label: str  # the fewest settings that tell it from the others
    settings: dict[str, Any]  # all those that differ between groups
    by_task: dict[str, list[Record]]


def compare(records: list[Record]) -> tuple[list[Group], list[str]]:
    """A setting differs only if it does within a task: some defaults follow from the task.

    None follows from an Atari game, and their scores are averaged, so they count as one task.
    """
    records = [replace(record, settings=record.settings | _history(record)) for record in records]
    keys = {key for record in records for key in record.settings if not key.startswith(_NO_BEARING)}
    differing = sorted((key for key in keys if _differs(records, key)), key=_rank)
    telling: list[str] = []
    for key in differing:
        if len(_split(records, [*telling, key])) > len(_split(records, telling)):
            telling.append(key)
    groups = [
        Group(
            ", ".join(f"{key}={spell(own[0].settings.get(key))}" for key in telling) or "all runs",
            {key: own[0].settings.get(key) for key in differing},
            _grouped(own, lambda record: record.task),
        )
        for own in _split(records, differing)
    ]
    return groups, [*_cautions(differing, groups, records)]


def spell(value: Any) -> str:
    """As it would be typed."""
    return (
        "unset"
        if value is None
        else value
        if isinstance(value, str)
        else json.dumps(value, default=str)
    )


def _history(record: Record) -> dict[str, str]:
    """What tells runs apart though their settings do not show it."""
    code = {_CODE + key: " then ".join(versions) for key, versions in record.code.items()}
    return code | ({_CHANGED: " ".join(record.changed)} if record.changed else {})


def _differs(records: list[Record], key: str) -> bool:
    def scope(record: Record) -> str:
        sized_by_data = key == "replay.capacity" and "replay.dataset" in record.settings
        return record.task if key in _OF_ONE_GAME or sized_by_data else _suite(record)

    return any(len(_split(own, [key])) > 1 for own in _grouped(records, scope).values())


def _suite(record: Record) -> str:
    return "Atari games" if record.task in RANDOM_AND_HUMAN else record.task


def _cautions(differing: list[str], groups: list[Group], records: list[Record]) -> Iterator[str]:
    if protocol := [key for key in differing if key.startswith(_PROTOCOL)]:
        yield f"The protocols differ, in {', '.join(protocol)}, so scores are not comparable."
    for key in (key.removeprefix(_CODE) for key in differing if key.startswith(_CODE)):
        if any(_differs(own, _CODE + key) for own in _split(records, [key])):
            yield f"The code of {key} differs between runs, or some have no record of it."
    if len({frozenset(group.by_task) for group in groups}) > 1:
        yield "The groups cover different tasks, so their aggregates are not comparable."
    for suite, own in _grouped(records, _suite).items():
        measure = shared_measure(own)
        if differ_in_length(lengths := [record.length(measure) for record in own]):
            name = own[0].task if len({record.task for record in own}) == 1 else suite
            yield (
                f"Runs of {name} differ in length, from {min(lengths):,} to {max(lengths):,} "
                f"{UNITS[measure]}. Their scores are not for equal experience."
            )
    for group in groups:
        for task, own in group.by_task.items():
            if len({record.settings.get("seed") for record in own}) < len(own):
                yield f"Runs of {task} with {group.label} share a seed, so they vary too little."


def _split(records: list[Record], keys: list[str]) -> list[list[Record]]:
    return list(
        _grouped(records, lambda each: fingerprint([each.settings.get(k) for k in keys])).values()
    )


def _grouped[Key: Hashable](
    records: Iterable[Record], key: Callable[[Record], Key]
) -> dict[Key, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return dict(groups)


def _rank(key: str) -> tuple[int, str]:
    ranks = (rank for rank, prefix in enumerate(_TELLING_FIRST) if key.startswith(prefix))
    return next(ranks, len(_TELLING_FIRST) + key.startswith((_CODE, _CHANGED))), key
