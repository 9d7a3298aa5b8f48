"""Real parts, put together small."""

import itertools
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from qfleet.config.hardware import Hardware
from qfleet.config.resolve import resolve
from qfleet.core.board.embedded import EmbeddedBoard
from qfleet.core.board.messages import Activity, Orders, Report
from qfleet.core.experience import STEP, Chunk
from qfleet.core.settings import AlgorithmSettings
from qfleet.core.spaces import Actions, Part, Spaces
from qfleet.replay_service.links import DirectLink
from qfleet.replay_service.shard import Shard, Stamp
from qfleet.runtimes.wiring import Wiring, shard_builder

TWO_CORES = Hardware(cores=2, memory_bytes=16 * 2**30)


def plain(shape, dtype, actions=2, stack=1, **part):
    """The spaces of one array."""
    return Spaces((Part(shape, dtype, **part),), Actions((actions,)), stack)


NUMBERS = plain((1,), "float32")


def numbered_chunk(first, count):
    """One episode whose observations and rewards are first, first + 1, and so on."""
    steps = np.zeros(count, STEP)
    steps["frame"], steps["reward"] = np.arange(count), np.arange(first, first + count)
    steps["starts"], steps["last"][-1] = True, True
    return Chunk(steps, np.arange(first, first + count + 1, dtype=np.float32)[:, None])


def numbers_shard(index=0, capacity=1000, alpha=0.0):
    algorithm = AlgorithmSettings(n_step=1)
    shard = Shard(index, capacity, alpha, NUMBERS, algorithm, np.random.default_rng(index))
    shard.open()
    return shard


def stamp(numbers=itertools.count()):  # noqa: B008
    return Stamp(0, 0, next(numbers))


def open_board(**orders):
    board = EmbeddedBoard()
    board.give_orders(Orders(**orders), [])
    return board


class Bench(ExitStack):
    """A run's board and shards, for a test that steps the roles itself."""

    def __init__(self, directory, target, settings):
        super().__init__()
        self.job = resolve(target, {"learner.device": "cpu", **settings}, TWO_CORES)
        fleet, warmup = self.job.settings.fleet, self.job.settings.replay.warmup
        self.board = open_board(actors=fleet.actors, origin_inserts=warmup)
        firsts = [Report("shard", index, index) for index in range(fleet.shards)]
        self.shards = [DirectLink(shard_builder(self.job, first)()) for first in firsts]
        for shard in self.shards:
            shard.call(Shard.open)
        self.wiring = Wiring(self.job, self.board, self.shards, directory / "cache")

    def role(self, name, index=0, state=None, **first):
        role, _ = self.wiring.build(Report(name, index, **{"incarnation": index, **first}), state)
        self.callback(role.close)
        return role

    def order(self, **changes):
        self.board.give_orders(replace(self.board.collect().orders, **changes), [])

    def reports(self):
        return {report.name: report for report in self.board.collect()[0]}


def step_until_idle(role):
    while (activity := role.step()) is Activity.WORKING:
        pass
    return activity
