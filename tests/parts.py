"""Real parts, put together small."""

from contextlib import ExitStack

import numpy as np

from qfleet.config.hardware import Hardware
from qfleet.config.resolve import resolve
from qfleet.core.board.embedded import EmbeddedBoard
from qfleet.core.board.messages import Activity
from qfleet.core.experience import STEP, Chunk
from qfleet.core.settings import AlgorithmSettings
from qfleet.core.spaces import Discrete, Spaces
from qfleet.replay_service.links import DirectLink
from qfleet.replay_service.shard import Shard
from qfleet.runtimes.wiring import Wiring, shard_builders

TWO_CORES = Hardware(cores=2, memory_bytes=16 * 2**30)
NUMBERS = Spaces((1,), "float32", Discrete(2))


def numbered_chunk(first, count):
    """One episode whose observations and rewards are first, first + 1, and so on."""
    steps = np.zeros(count, STEP)
    steps["frame"], steps["reward"] = np.arange(count), np.arange(first, first + count)
    steps["starts"], steps["last"][-1] = True, True
    return Chunk(steps, np.arange(first, first + count + 1, dtype=np.float32)[:, None])


def numbers_shard(index=0, capacity=1000, alpha=0.0):
    algorithm = AlgorithmSettings(n_step=1)
    return Shard(index, capacity, alpha, NUMBERS, algorithm, np.random.default_rng(index))


class Bench(ExitStack):
    """A run's board and shards, for a test that steps the roles itself."""

    def __init__(self, directory, target, settings):
        super().__init__()
        self.job = resolve(target, {"learner.device": "cpu", **settings}, TWO_CORES)
        self.board = EmbeddedBoard()
        self.shards = [DirectLink(build()) for build in shard_builders(self.job)]
        device = self.job.settings.learner.device
        self.wiring = Wiring(self.job, self.board, self.shards, directory / "cache", device)

    def role(self, name, index=0):
        role, _ = self.wiring.build(name, index)
        self.callback(role.close)
        return role

    def reports(self):
        return {report.name: report for report in self.board.collect()[0]}


def step_until_idle(role):
    while (activity := role.step()) is Activity.WORKING:
        pass
    return activity
