"""The inline runtime: every role in this process, on a fixed schedule, repeatable bit for bit."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import torch

from qfleet.config.resolve import Job
from qfleet.core.board import Board
from qfleet.core.board.embedded import EmbeddedBoard
from qfleet.core.board.heartbeat import Heartbeat
from qfleet.core.board.messages import Activity, Report
from qfleet.core.errors import RoleFailedError, blamed_on
from qfleet.core.protocols import Role, take_step
from qfleet.replay_service.links import DirectLink, ShardLink
from qfleet.runtimes.wiring import Wiring, shard_builder

_IDLE_SECONDS = 0.005


class InlineRuntime:
    """A round gives each role a turn: about a chunk, a fetch, or an evaluation that is due."""

    def __init__(self, job: Job, board: Board, cache: Path) -> None:
        settings = job.settings
        self.board, self.hosts_board = board, False  # an embedded one cannot fail by itself
        self.shards: list[ShardLink] = []
        self._wiring = Wiring(job, board, self.shards, cache)
        self._steps_per_turn = {
            "actor": settings.fleet.chunk_steps,
            "learner": settings.learner.batches_per_fetch,
            "evaluator": 1,
        }
        self._working: dict[str, tuple[Role, Heartbeat]] = {}
        self._failed_starts: list[Report | RoleFailedError] = []

    def board_process(self) -> None:
        return None

    def has_room_for(self, role: str) -> bool:
        return True

    def start(self, first: Report, state: bytes | None = None) -> None:
        try:
            with blamed_on(first.name):
                if first.role == "shard":
                    link = DirectLink(shard_builder(self._wiring.job, first)())
                    self.shards[first.index : first.index + 1] = [link]
                elif first.role != "board":
                    self._working[first.name] = self._wiring.build(first, state)
        except RoleFailedError as failure:
            self._failed_starts.append(failure)

    def end(self, name: str, process: tuple[str, int] | None = None) -> None:
        if name in self._working:
            with suppress(Exception):  # it may be broken, and its first error is the one to show
                self._working.pop(name)[0].close()

    def advance(self, meanwhile: Callable[[], None]) -> list[Report | RoleFailedError]:
        endings, self._failed_starts = self._failed_starts, []
        idle = True
        for name, (role, heartbeat) in list(self._working.items()):
            heartbeat.resume(on_beat=meanwhile)
            try:
                with blamed_on(name):
                    for _ in range(self._steps_per_turn[heartbeat.report.role]):
                        heartbeat.beat(activity := take_step(role))
                        if activity is not Activity.WORKING:
                            break
                        idle = False
            except RoleFailedError as failure:
                return [*endings, failure]
            if activity is Activity.DONE:
                self.end(name)
                endings.append(heartbeat.report)
                if heartbeat.report.role == "learner":
                    break  # so that the last weights are saved before they are evaluated
        if idle:
            time.sleep(_IDLE_SECONDS)
        return endings

    def close(self) -> None:
        for name in list(self._working):
            self.end(name)


@contextmanager
def start(job: Job, board: Board | None) -> Iterator[InlineRuntime]:
    with ExitStack() as cleanup:
        cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        cleanup.enter_context(torch.random.fork_rng())
        torch.set_num_threads(job.settings.learner.threads)
        cache = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="qfleet-")))
        runtime = InlineRuntime(job, board or EmbeddedBoard(), cache)
        cleanup.callback(runtime.close)
        yield runtime
