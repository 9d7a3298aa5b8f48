"""The one global limiter that holds the replay ratio by making the faster side wait."""

import math
from dataclasses import dataclass

from qfleet.core.board.messages import Counts
from qfleet.core.settings import FleetSettings, LearnerSettings, ReplaySettings


@dataclass(frozen=True)
class RatioLimiter:
    """A pure function of the fleet's totals. Nobody holds a permit, so none can be lost.

    The learner never gets ahead of `samples_per_insert` for each insert after the warm-up. The
    actors may get ahead of the learner by `slack_inserts`, and by the chunks that they have begun.
    """

    samples_per_insert: float
    batch_size: int
    origin_inserts: int
    slack_inserts: int
    most_updates: int | None = None  # the run's limit

    @classmethod
    def for_fleet(
        cls,
        replay: ReplaySettings,
        learner: LearnerSettings,
        fleet: FleetSettings,
        most_updates: int | None = None,
    ) -> "RatioLimiter":
        """The slack covers all that can be in flight, so the slower side never runs dry."""
        chunks = fleet.actors * fleet.envs_per_actor * fleet.chunk_steps
        # One fetch is being learned from, one is on its way, and one is being earned.
        fetches = 3 * learner.batches_per_fetch * learner.batch_size / replay.samples_per_insert
        slack = chunks + math.ceil(fetches)
        return cls(
            replay.samples_per_insert, learner.batch_size, replay.warmup, slack, most_updates
        )

    def may_insert(self, totals: Counts) -> bool:
        paid_for = self.origin_inserts + totals.samples / self.samples_per_insert
        return totals.inserts < paid_for + self.slack_inserts

    def updates_earned(self, totals: Counts) -> int:
        """How many updates the learner may have made by now, in all."""
        inserts = max(totals.inserts - self.origin_inserts, 0)
        earned = int(inserts * self.samples_per_insert) // self.batch_size
        return min(earned, self.most_updates or earned)
