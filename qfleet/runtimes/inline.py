"""The inline runtime: every role in this process, on a fixed schedule, repeatable bit for bit."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch

from qfleet.config.resolve import Job
from qfleet.core.board import Board
from qfleet.core.board.embedded import EmbeddedBoard
from qfleet.core.board.messages import Activity
from qfleet.core.errors import blamed_on
from qfleet.replay_service.links import DirectLink
from qfleet.runtimes.wiring import Wiring, shard_builders, working_roles


class InlineRuntime:
    """A round gives each role a turn: about a chunk, a fetch, or an evaluation that is due."""

    def __init__(self, wiring: Wiring, cleanup: ExitStack) -> None:
        self.board, self.shards = wiring.board, wiring.shards
        settings = wiring.job.settings
        self._steps_per_turn = {
            "actor": settings.fleet.chunk_steps,
            "learner": settings.learner.batches_per_fetch,
            "evaluator": 1,
        }
        self._working = {}
        for name, index in working_roles(settings):
            with blamed_on(f"{name} {index}"):
                role, heartbeat = wiring.build(name, index)
            cleanup.callback(role.close)
            self._working[name, index] = role, heartbeat

    def advance(self, meanwhile: Callable[[], None]) -> None:
        for (name, index), (role, heartbeat) in list(self._working.items()):
            with blamed_on(f"{name} {index}"):
                heartbeat.resume(on_beat=meanwhile)
                for _ in range(self._steps_per_turn[name]):
                    heartbeat.beat(activity := role.step())
                    if activity is not Activity.WORKING:
                        break
            if activity is Activity.DONE:
                del self._working[name, index]
                break  # so that the last weights are saved before they are evaluated


@contextmanager
def start(job: Job, board: Board | None) -> Iterator[InlineRuntime]:
    with ExitStack() as cleanup:
        cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(job.settings.learner.threads)
        cache = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="qfleet-")))
        shards = [DirectLink(build()) for build in shard_builders(job)]
        device = job.settings.learner.device
        yield InlineRuntime(Wiring(job, board or EmbeddedBoard(), shards, cache, device), cleanup)
