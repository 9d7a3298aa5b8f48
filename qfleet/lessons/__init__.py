"""The experiments of `qfleet textbook`, each of which shows one thing about the road to DQN."""

from collections.abc import Callable

from qfleet.core.errors import BadInputError, did_you_mean
from qfleet.lessons import classics
from qfleet.lessons.lesson import Lesson
from qfleet.lessons.stabilizers import stabilizers

LESSONS: dict[str, Callable[[], Lesson]] = {
    "windy": classics.windy,
    "cliff": classics.cliff,
    "baird": classics.baird,
    "random-walk": classics.random_walk,
    "mountain-car": classics.mountain_car,
    "max-bias": classics.max_bias,
    "stabilizers": stabilizers,
}


def find_lesson(name: str) -> Callable[[], Lesson]:
    if (lesson := LESSONS.get(name.strip().lower().replace("_", "-"))) is None:
        raise BadInputError(
            f"There is no experiment {name!r:.80}.{did_you_mean(name, LESSONS)}\n"
            f"There are {', '.join(LESSONS)}."
        )
    return lesson
