"""The evaluator: scores the broadcast weights now and then, and the last weights always."""

import math
import time
from dataclasses import replace
from statistics import stdev

import numpy as np

from qfleet.actors.arena import Arena
from qfleet.core.board import Board
from qfleet.core.board.heartbeat import Heartbeat
from qfleet.core.board.messages import Activity, Counts, Evaluation, View, Weights
from qfleet.core.policy import Policy
from qfleet.core.settings import EvalSettings, LimitSettings

CONFIRMING_EPISODES = 30  # in all, for weights that seem to reach the goal
_MOST_EPISODES, _CONFIRMING_SECONDS = 1000, 5  # that a contender plays on for
_TRAINED_PER_CONFIRMING_STEP = 4  # early weights are soon outdone, and not worth much play
_EAGERNESS = 4  # times its share of the CPU, for weights that are worth confirming


class EvalSchedule:
    """Every so many steps or, with no such period, as often as a share of the CPU allows."""

    def __init__(self, settings: EvalSettings, cores: int) -> None:
        self._every_steps = settings.every_steps
        self._rest_per_second = max(1 / (settings.cpu_share * cores) - 1, 0.0)
        self._rest_until = 0.0
        self._answered = 0

    def due(self, view: View, now: float) -> bool:
        if self._every_steps:
            return view.totals.is_evaluation_due(self._every_steps)
        return now >= self._rest_until or view.orders.evaluations_asked > self._answered

    def record(self, view: View, now: float, cost_seconds: float) -> None:
        """An evaluation that began at `view` has just ended."""
        self._rest_until = now + max(cost_seconds * self._rest_per_second, 1.0)
        self._answered = view.orders.evaluations_asked


class Evaluator:
    def __init__(
        self,
        arena: Arena,
        policy: Policy,
        schedule: EvalSchedule,
        settings: EvalSettings,
        limits: LimitSettings,
        board: Board,
        heartbeat: Heartbeat,
        rng: np.random.Generator,
    ) -> None:
        self._arena, self._policy, self._schedule = arena, policy, schedule
        self._settings, self._goal, self._step_limit = settings, limits.score, limits.steps
        self._board, self._heartbeat, self._rng = board, heartbeat, rng
        self._version, self._best = 0, -math.inf
        self._left_for_last: int | None = None  # the point at the run's limit

    def step(self) -> Activity:
        view = self._heartbeat.check_in(self._heartbeat.report.counts)
        if not view.orders.evaluate_last:
            return Activity.DONE
        period, is_due = self._settings.every_steps, self._schedule.due(view, time.monotonic())
        is_new = view.weights_version != self._version
        wanted = is_new if view.orders.stop else is_due and (is_new or period)
        if not (wanted and view.weights_version) or view.orders.hold_evaluations:
            return Activity.WAITING
        if (weights := self._board.weights()) is None:
            return Activity.WAITING
        due_steps = self._take_up(view, period) if period and is_due else self._left_for_last
        if due_steps and due_steps == self._step_limit and not weights.last:
            self._left_for_last = due_steps
            return Activity.WAITING
        started = time.process_time()
        if evaluation := self._evaluate(weights, confirm=view.orders.confirm_contenders):
            self._board.post_evaluation(replace(evaluation, due_steps=due_steps))
            self._heartbeat.meters["evaluations"] += 1
        self._version = weights.version
        cost = time.process_time() - started
        if evaluation and self._is_promising(evaluation):
            cost /= _EAGERNESS
        self._schedule.record(view, time.monotonic(), cost)
        return Activity.DONE if weights.last else Activity.WORKING

    def close(self) -> None:
        self._arena.close()

    def _take_up(self, view: View, period: int) -> int:
        """Lets the actors go on, now that the weights are in hand."""
        due_steps = view.totals.env_steps // period * period
        own = (
            self._heartbeat.report.counts.evaluated_steps + due_steps - view.totals.evaluated_steps
        )
        self._heartbeat.check_in(Counts(evaluated_steps=own))
        return due_steps

    def _is_promising(self, evaluation: Evaluation) -> bool:
        return self._reaches_goal(evaluation) or len(evaluation.episodes) > self._settings.episodes

    def _reaches_goal(self, evaluation: Evaluation) -> bool:
        return self._goal is not None and evaluation.mean >= self._goal

    def _evaluate(self, weights: Weights, *, confirm: bool = True) -> Evaluation | None:
        """None if the run was told to stop meanwhile: the last weights matter more.

        A run that ends at its limit still owes every evaluation of a fixed protocol.
        """

        def go_on() -> bool:
            orders = self._heartbeat.beat(Activity.WORKING).orders
            is_owed = bool(self._settings.every_steps) and not orders.hurry
            return not orders.stop or weights.last or is_owed

        self._policy.network.load_weights(weights.data)
        evaluation, wanted = Evaluation(weights, ()), self._settings.episodes
        until = time.monotonic() + _CONFIRMING_SECONDS
        steps = self._settings.confirming_steps
        if not weights.last:
            steps = min(steps, weights.env_steps // _TRAINED_PER_CONFIRMING_STEP)
        while wanted:
            if (played := self._arena.play(self._policy, wanted, self._rng, go_on)) is None:
                return None
            evaluation = Evaluation(weights, (*evaluation.episodes, *played))
            confirm &= time.monotonic() < until
            wanted = self._more_episodes(evaluation, steps * confirm)
        self._best = max(self._best, evaluation.mean)
        return evaluation

    def _more_episodes(self, evaluation: Evaluation, confirming_steps: int) -> int:
        """The best of many short evaluations is mostly the luckiest, so a contender plays on."""
        returns, reaches_goal = evaluation.returns, self._reaches_goal(evaluation)
        if reaches_goal and len(returns) < CONFIRMING_EPISODES:
            return CONFIRMING_EPISODES - len(returns)
        if sum(each.steps for each in evaluation.episodes) >= confirming_steps:
            return 0
        error = stdev(returns) / math.sqrt(len(returns)) if len(returns) > 1 else 0
        if len(returns) >= (_MOST_EPISODES if error else CONFIRMING_EPISODES):
            return 0
        is_contender = reaches_goal or evaluation.mean + error >= self._best
        return self._settings.episodes if is_contender else 0
