"""Is it healthy? Rules on heartbeats, weights, memory and checkpoints."""

import itertools
import math

from qfleet.core.settings import Settings
from qfleet.core.units import spell_bytes, spell_seconds
from qfleet.diagnosis.window import Window
from qfleet.summary import Finding

LEAK_SECONDS = 120
_LEAK_PARTS = 4  # a leak grows in each; a library that loads late grows in one
_FORESIGHT_SECONDS = 6 * 3600
_ALWAYS_STALE_UPDATES = 10_000  # four times the period of Nature DQN and of Ape-X
_NEVER_STALE_UPDATES = 1_000
_STALE_PERIODS = 10
_MOST_NAMES = 3


def silence(recent: Window, settings: Settings) -> Finding | None:
    silent = [role for role in recent.now.roles if role.activity == "silent"]
    if not silent:
        return None
    names = ", ".join(f"{role.role} {role.index}" for role in silent[:_MOST_NAMES])
    if len(silent) > _MOST_NAMES:
        names += f" and {len(silent) - _MOST_NAMES} more"
    return Finding(
        "silence",
        "warning",
        f"No heartbeat has come from {names} for some time.",
        "Look in logs/. If one step can take this long, raise fleet.silence_seconds.",
        "fleet.silence_seconds",
        silent[0].role,
    )


def stale_weights(recent: Window, settings: Settings) -> Finding | None:
    lag, period = recent.now.weights_lag_updates, settings.learner.broadcast_period
    allowed = min(max(_STALE_PERIODS * period, _NEVER_STALE_UPDATES), _ALWAYS_STALE_UPDATES)
    if lag is None or lag <= allowed:
        return None
    setting, cause = "fleet.chunk_steps", "Actors look for new weights only between chunks"
    if lag < 2 * period:
        setting = "learner." + (
            "broadcast_updates" if settings.learner.broadcast_updates else "target_sync_updates"
        )
        cause = f"They go out every {period:,} updates"
    return Finding(
        "stale_weights",
        "warning",
        f"Actors play with stale weights, up to {lag:,.0f} updates behind the learner.",
        f"{cause}: lower {setting}.",
        setting,
        "actor",
    )


def memory(recent: Window, settings: Settings) -> Finding | None:
    now, replay = recent.now, settings.replay
    if now.available_memory_bytes is None or now.replay_transitions < replay.warmup:
        return None
    each = now.replay_bytes / now.replay_transitions
    final_size = min(replay.capacity, settings.limits.steps or math.inf)
    if now.seconds_left is not None and now.steps_per_second:
        final_size = min(final_size, now.inserts + now.seconds_left * now.steps_per_second)
    to_come = each * max(final_size - now.replay_transitions, 0)
    if (spare := now.available_memory_bytes - to_come) < 0:
        fits = now.replay_transitions + now.available_memory_bytes / each
        return Finding(
            "memory",
            "warning",
            f"Memory will not last: replay needs {spell_bytes(to_come)} more, and "
            f"{spell_bytes(now.available_memory_bytes)} is free.",
            f"Lower replay.capacity to {int(0.9 * fits):,} or less, or free some memory.",
            "replay.capacity",
            "shard",
        )
    growth = _steady_growth(recent)
    foresight = _FORESIGHT_SECONDS if now.seconds_left is None else now.seconds_left
    if growth * min(foresight, _FORESIGHT_SECONDS) <= spare:
        return None
    largest = max(now.roles, key=lambda role: role.memory_bytes or 0)
    return Finding(
        "memory",
        "warning",
        f"Memory will not last: the roles grow by {spell_bytes(growth * 60)} a minute, which uses "
        f"up the rest in {spell_seconds(spare / growth)}. The largest is {largest.role} "
        f"{largest.index}.",
        "Look for something that the environment keeps from step to step, or from reset to reset.",
        role=largest.role,
    )


def _steady_growth(recent: Window) -> float:
    """The bytes a second that the roles gained in the calmest part of the last minutes."""
    if recent.seconds < LEAK_SECONDS:
        return 0
    part = LEAK_SECONDS / _LEAK_PARTS
    marks = [recent.last(part * back).summaries[0] for back in range(_LEAK_PARTS, -1, -1)]
    return min(
        ((end.roles_memory_bytes or 0) - (start.roles_memory_bytes or 0))
        / max(end.seconds - start.seconds, part)
        for start, end in itertools.pairwise(marks)
    )


def saving(recent: Window, settings: Settings) -> Finding | None:
    if not (trouble := recent.now.trouble):
        return None
    return Finding(
        "checkpoint", "warning", trouble, "Training goes on, and it will be tried again."
    )
