"""Keeps the roles running: it starts each, and replaces any that fails."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from qfleet.checkpoints.keeper import Keeper
from qfleet.core.board.heartbeat import STARTING_ALLOWANCE
from qfleet.core.board.messages import BOARD, Activity, Counts, Evaluation, Report
from qfleet.core.errors import RoleFailedError, RunFailedError
from qfleet.core.settings import Settings
from qfleet.replay_service.client import shard_statuses
from qfleet.replay_service.shard import Shard
from qfleet.runtimes import Runtime
from qfleet.supervision.briefing import Briefing
from qfleet.supervision.incarnations import Incarnations
from qfleet.supervision.strikes import Strikes
from qfleet.supervision.tally import Tally
from qfleet.supervision.watchdog import Watchdog

_SERVERS = ("board", "shard")  # they answer calls, and have no work loop
_LAST_BEAT = 2**53  # later than any that is still on the board
_QUIET_WAIT_SECONDS = 5  # Ray takes a moment to free a dead learner's GPU


class Fleet:
    """Any step here may fail. What is still to be done is kept as state, and `tend` does it."""

    def __init__(
        self,
        settings: Settings,
        runtime: Runtime,
        tally: Tally,
        keeper: Keeper,
        incarnations: Incarnations,
        say: Callable[[str], None],
    ) -> None:
        self._settings, self._runtime, self._tally = settings, runtime, tally
        self._keeper, self.incarnations, self._say = keeper, incarnations, say
        self.briefing = Briefing(runtime, tally, settings.fleet.actors)
        self.watchdog = Watchdog(settings.fleet.silence_seconds, tally.seconds)
        self._strikes = Strikes(settings.fleet.max_restarts)
        self._due: dict[str, tuple[float, Report, bytes | None]] = {}  # when to start, and as what
        self._served: dict[str, tuple[float, float]] = {}  # a server's first and last good answer
        self._homeless: set[str] = set()
        self._empty_shards: set[int] = set()
        self._origin_is_stale, self._has_origin = True, False
        self._board_down_since = math.inf

        evaluated = Counts(evaluated_steps=tally.totals.evaluated_steps)
        inherited = tally.totals._replace(samples=0, updates=0, evaluated_steps=0)
        self._schedule("board", 0)
        if settings.is_offline:  # a run that had actors keeps their counts
            tally.take([Report("actor", 0, activity=Activity.DONE, counts=inherited)])
        self._schedule("learner", 0)  # before the rest, which fill the nodes around it
        for index in range(settings.fleet.shards):
            self._schedule("shard", index)
        for index in range(settings.fleet.actors):
            self._schedule("actor", index, inherited=Counts() if index else inherited)
        if settings.env.id:
            self._schedule("evaluator", 0, inherited=evaluated)

    @property
    def has_shards(self) -> bool:
        return not (self._empty_shards or any(name.startswith("shard") for name in self._due))

    @property
    def whole(self) -> bool:
        """Whether the shards and the board are all up."""
        return self.has_shards and self.briefing.is_briefed

    def scale(self, actors: int) -> None:
        for index in range(self.briefing.orders.actors, actors):
            self._runtime.end(f"actor {index}")  # it may still be retiring
            self._schedule("actor", index)
        self.briefing.order(actors=actors)

    def tend(self, meanwhile: Callable[[], None]) -> list[Evaluation]:
        """Lets the roles work for a moment. Raises RunFailedError if one keeps failing."""
        self._start_what_is_due()
        with self.surviving():
            self._restore_shards()
        if self._has_origin and BOARD not in self._due:
            with self.surviving():
                self.briefing.give()
        for ending in self._runtime.advance(meanwhile):
            if isinstance(ending, Report):
                self._take_last(ending)
            else:
                self._replace(ending)
        with self.surviving():
            return self._collect()
        return []

    def look_at_shards(self) -> None:
        if self.has_shards:
            with self.surviving():
                self._tally.shards = shard_statuses(self._runtime.shards)
                for index in range(len(self._tally.shards)):
                    self._has_served(f"shard {index}")

    @contextmanager
    def surviving(self) -> Iterator[None]:
        """A shard or the board that fails a call inside is replaced."""
        try:
            yield
        except RoleFailedError as failure:
            if failure.role == BOARD:
                self._lose_the_board(failure)
            elif failure.role not in self._due:
                self._replace(failure)

    def _schedule(
        self, role: str, index: int, *, pause: float = 0, inherited: Counts | None = None
    ) -> None:
        name, state = f"{role} {index}", None
        if role == "learner":
            inherited, state = self._keeper.learner()
        elif inherited is None:
            inherited = self._tally.reports.get(name, Report(role, index)).counts
        if role == "actor":
            state = self._keeper.rule(index)
        first = Report(role, index, self.incarnations.take(role), counts=inherited)
        self._due[name] = (self._tally.seconds + pause, first, state)
        if role not in _SERVERS:
            self._tally.take([first])
            self.briefing.admit(name)
        self._origin_is_stale |= role in ("shard", "learner")

    def _start_what_is_due(self) -> None:
        self.incarnations.save()
        for name, (due_at, first, state) in list(self._due.items()):
            if (late := self._tally.seconds - due_at) < 0:
                continue
            if not self._runtime.has_room_for(first.role):
                self._wait_for_room(name, late)
                continue
            del self._due[name]
            self._homeless.discard(name)
            self._runtime.start(first, state)
            if first.role == "shard":
                self._empty_shards.add(first.index)

    def _wait_for_room(self, name: str, late_seconds: float) -> None:
        lack = f"No node of the cluster has what {name} needs: a CPU and, to learn on one, a GPU."
        if late_seconds > 2 * self._patience_seconds:
            raise RunFailedError(f"{lack} None has joined in {late_seconds:.0f} s.")
        if late_seconds > _QUIET_WAIT_SECONDS and name not in self._homeless:
            self._homeless.add(name)
            self._say(f"{lack} Waiting for one.")

    @property
    def _patience_seconds(self) -> float:
        return self._settings.fleet.silence_seconds * STARTING_ALLOWANCE

    def _has_served(self, name: str) -> None:
        now = self._tally.seconds
        self._served[name] = self._served.get(name, (now, now))[0], now

    def _restore_shards(self) -> None:
        """A shard that was part way through when another failed must begin again, empty."""
        shards, empty = self._runtime.shards, sorted(self._empty_shards)
        if empty:
            self._empty_shards.clear()
            try:
                self._keeper.restore(shards, empty)
                for reply in [shards[index].call(Shard.open) for index in empty]:
                    reply.result()
            except RoleFailedError as failure:
                for index in empty:
                    if f"shard {index}" != failure.role:
                        self._runtime.end(f"shard {index}")
                        self._schedule("shard", index)
                raise
        if self._origin_is_stale and self.has_shards:
            self._move_origin()

    def _move_origin(self) -> None:
        """Nobody owes for what was lost, and a replay that has come back short warms up again."""
        tally = self._tally
        tally.shards = shard_statuses(self._runtime.shards)
        missing = max(self._settings.replay.warmup - sum(s.transitions for s in tally.shards), 0)
        self.briefing.order(
            origin_inserts=tally.totals.inserts + missing, origin_updates=tally.totals.updates
        )
        self._origin_is_stale, self._has_origin = False, True

    def _collect(self) -> list[Evaluation]:
        if BOARD in self._due:
            return []
        evaluations = self.briefing.collect()
        self._board_down_since = math.inf
        self._has_served(BOARD)
        if self.briefing.is_briefed:
            started = {n: each for n, each in self._tally.reports.items() if n not in self._due}
            for failure in self.watchdog.hung(started, self._tally.seconds):
                self._replace(failure)
        return evaluations

    def _take_last(self, report: Report) -> None:
        self._tally.take([report])
        if report.role == "actor" and report.index >= self.briefing.orders.actors:
            self._runtime.end(report.name)

    def _replace(self, failure: RoleFailedError) -> None:
        name = failure.role
        role, index = name.split()[0], int(name.split()[1])
        self._runtime.end(name, self._tally.process_of(name))
        report, ending = self._tally.reports.get(name), self.briefing.orders.stop
        retiring = role == "actor" and index >= self.briefing.orders.actors
        if report and (retiring or (ending and role != "evaluator")):  # it has nothing left to do
            self._tally.take([replace(report, beat=_LAST_BEAT, activity=Activity.DONE)])
            self.briefing.has_lost_the_end |= role == "learner"
            self._say(f"{name} failed as it ended. {failure}".rstrip())
            return
        first, last = self._served.pop(name, (0, 0))
        meters = report.meters if report else {"seconds": last - first}
        pause = self._strikes.pause_after(failure, {} if ending else meters)
        self._tally.restarts[name] += 1
        if role == "evaluator":  # a fragile environment may never last through a long evaluation
            self.briefing.order(confirm_contenders=False)
        self._say(f"Restarting {name}{f' in {pause:g} s' if pause else ''}. {failure}".rstrip())
        self._schedule(role, index, pause=pause)

    def _lose_the_board(self, failure: RoleFailedError) -> None:
        """Redis is not this run's to restart, so it is waited for."""
        now = self._tally.seconds
        self.briefing.begin_again()
        if self._runtime.hosts_board:
            if BOARD not in self._due:
                self._replace(failure)
        elif self._board_down_since == math.inf:
            self._board_down_since = now
            self._say(f"Waiting for the board. {failure}")
        elif now - self._board_down_since > self._patience_seconds:
            raise RunFailedError(
                f"The board has been down for {now - self._board_down_since:.0f} s. {failure}"
            )
