"""Groups runs by the settings that differ, and says where they cannot be compared."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from qfleet.reports.runs import Record

_NO_BEARING = ("seed", "env.id", "checkpoint.", "monitor.")
_PROTOCOL = (
    "eval.e",
    "eval.max",
    "eval.confirming",
    "env.sticky",
    "env.kwargs.",
    "env.max_episode",
)
_TELLING_FIRST = ("based_on", "network.head", "network.", "algorithm.", "exploration.", "replay.")
_LENGTH_TOLERANCE = 0.02  # actors finish the chunks that they have begun

_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True)
class Group:
    label: str  # the fewest settings that tell it from the others
    settings: dict[str, Any]  # all those that differ between groups
    by_task: dict[str, list[Record]]


def compare(records: list[Record]) -> tuple[list[Group], list[str]]:
    """A setting differs only if it does within a task: some defaults follow from the task."""
    tasks = _grouped(records, lambda record: record.task)
    keys = {key for record in records for key in record.settings if not key.startswith(_NO_BEARING)}
    differing = sorted(
        (k for k in keys if any(len(_split(own, [k])) > 1 for own in tasks.values())), key=_rank
    )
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
    return groups, [*_cautions(differing, groups, tasks)]


def spell(value: Any) -> str:
    """As it would be typed."""
    return (
        "unset"
        if value is None
        else value
        if isinstance(value, str)
        else json.dumps(value, default=str)
    )


def _cautions(
    differing: list[str], groups: list[Group], tasks: dict[str, list[Record]]
) -> Iterator[str]:
    if protocol := [key for key in differing if key.startswith(_PROTOCOL)]:
        yield f"The protocols differ, in {', '.join(protocol)}, so scores are not comparable."
    if len({frozenset(group.by_task) for group in groups}) > 1:
        yield "The groups cover different tasks, so their aggregates are not comparable."
    for task, own in tasks.items():
        steps = [record.env_steps for record in own]
        if differ_in_length(own):
            yield (
                f"Runs of {task} differ in length, from {min(steps):,} to {max(steps):,} steps. "
                "Their scores are not for equal experience."
            )
    for group in groups:
        for task, own in group.by_task.items():
            if len({record.settings.get("seed") for record in own}) < len(own):
                yield f"Runs of {task} with {group.label} share a seed, so they vary too little."


def differ_in_length(records: list[Record]) -> bool:
    steps = [record.env_steps for record in records]
    return min(steps) < max(steps) * (1 - _LENGTH_TOLERANCE)


def _split(records: list[Record], keys: list[str]) -> list[list[Record]]:
    return list(
        _grouped(records, lambda each: tuple(spell(each.settings.get(k)) for k in keys)).values()
    )


def _grouped(records: Iterable[Record], key: Callable[[Record], _Key]) -> dict[_Key, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return dict(groups)


def _rank(key: str) -> tuple[int, str]:
    ranks = (rank for rank, prefix in enumerate(_TELLING_FIRST) if key.startswith(prefix))
    return next(ranks, len(_TELLING_FIRST)), key
