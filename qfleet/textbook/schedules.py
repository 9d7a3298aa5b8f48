"""Step sizes and chances of exploring that change from episode to episode."""

from collections.abc import Callable

from qfleet.core.errors import BadInputError

type Schedule = float | Callable[[int], float]  # of the episode, counted from 0


def linear_decay(start: float, end: float, episodes: int) -> Callable[[int], float]:
    return lambda episode: start + (end - start) * min(episode / episodes, 1)


def exponential_decay(start: float, factor: float, least: float = 0) -> Callable[[int], float]:
    return lambda episode: max(start * factor**episode, least)


def harmonic_decay(start: float, half_at: int = 1) -> Callable[[int], float]:
    """Like 1 / k: slow enough to go anywhere, and fast enough to settle."""
    return lambda episode: start * half_at / (half_at + episode)


def value_at(schedule: Schedule, episode: int, name: str, most: float = float("inf")) -> float:
    value = schedule(episode) if callable(schedule) else schedule
    if not 0 <= value <= most:
        raise BadInputError(
            f"{name} is {value} in episode {episode}, and must be from 0 to {most}."
        )
    return value
