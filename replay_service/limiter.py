"""The one global limiter that holds the replay ratio by making the faster side wait."""

import math
import sys
from dataclasses import dataclass

from qfleet.core.board.messages import Counts, Orders
from qfleet.core.settings import FleetSettings, LearnerSettings, ReplaySettings


@dataclass(frozen=True)
class RatioLimiter:
    """A pure function of the fleet's totals and orders. Nobody holds a permit, so none is lost.

    The learner never gets ahead of `samples_per_insert` for each insert since the origin. The
    actors may get ahead of the learner by a slack, and by the chunks that they have begun.
    """

    samples_per_insert: float
    batch_size: int
    chunk_inserts: int
    fetch_inserts: int  # what the learner may have in flight
    most_updates: int | None = None  # the run's limit
    is_offline: bool = False  # with no inserts to keep pace with

    @classmethod
    def for_fleet(
        cls,
        replay: ReplaySettings,
        learner: LearnerSettings,
        fleet: FleetSettings,
        most_updates: int | None = None,
    ) -> RatioLimiter:
        # One fetch is being learned from, one is on its way, and one is being earned.
        fetches = 3 * learner.batches_per_fetch * learner.batch_size / replay.samples_per_insert
        chunk = fleet.envs_per_actor * fleet.chunk_steps
        return cls(
            replay.samples_per_insert,
            learner.batch_size,
            chunk,
            math.ceil(fetches),
            most_updates,
            not fleet.actors,
        )

    def may_insert(self, totals: Counts, orders: Orders) -> bool:
        """The slack covers all that can be in flight, so the slower side never runs dry."""
        samples = (totals.updates - orders.origin_updates) * self.batch_size
        paid_for = orders.origin_inserts + samples / self.samples_per_insert
        return totals.inserts < paid_for + orders.actors * self.chunk_inserts + self.fetch_inserts

    def updates_earned(self, totals: Counts, orders: Orders) -> int:
        """How many updates the learner may have made by now, in all."""
        if self.is_offline:
            return self.most_updates or sys.maxsize
        inserts = max(totals.inserts - orders.origin_inserts, 0)
        earned = orders.origin_updates + int(inserts * self.samples_per_insert) // self.batch_size
        return min(earned, self.most_updates or earned)
