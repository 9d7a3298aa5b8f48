"""The learning rate over a run."""

from qfleet.core.settings import LearnerSettings

_LEAST_SHARE = 0.1


def learning_rate(settings: LearnerSettings, updates: int) -> float:
    """Held at first, then falling as 1 / updates, down to a tenth.

    A high rate learns fastest, but its noise caps the score. The fall does not depend on the
    run's limits, so a longer run begins just as a shorter one does.
    """
    hold = settings.learning_rate_hold_updates
    if not hold or updates <= hold:
        return settings.learning_rate
    return settings.learning_rate * max(hold / updates, _LEAST_SHARE)
