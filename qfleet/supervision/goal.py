"""Decides when a score has been reached, and when it is worth an early look."""

import math
from statistics import stdev

from qfleet.core.board.messages import Evaluation

_LEAST_EPISODES = 10
_STANDARD_ERRORS = 3  # a run looks many times, and at two it would soon be lucky
_IN_A_ROW = 3
_PATIENCE = 1.5  # times the steps that it took to reach the score at all


class Goal:
    """A run that stopped at its first lucky evaluation would ship a policy below its score.

    So the mean must clear the score by a margin. A score at the very limit of what the task allows
    might never be cleared so. Once training has had time to, reaching it steadily will do.
    """

    def __init__(self, score: float, polish_share: float = 0) -> None:
        self._score, self._polish_share = score, polish_share
        self._polish_until_steps = math.inf
        self._in_a_row = 0
        self._patient_until_steps = math.inf
        self._worst_training = math.inf
        self._last_look = -math.inf

    def met_by(self, evaluation: Evaluation) -> bool:
        """To polish is to train on once the score is reached, unless every episode is alike."""
        if not self._reached_by(evaluation):
            return False
        steps = evaluation.weights.env_steps
        self._polish_until_steps = min(self._polish_until_steps, steps * (1 + self._polish_share))
        return steps >= self._polish_until_steps or len(set(evaluation.returns)) == 1

    def _reached_by(self, evaluation: Evaluation) -> bool:
        returns, steps = evaluation.returns, evaluation.weights.env_steps
        if len(returns) < _LEAST_EPISODES or evaluation.mean < self._score:
            self._in_a_row = 0
            return False
        self._in_a_row += 1
        self._patient_until_steps = min(self._patient_until_steps, steps * _PATIENCE)
        if self._in_a_row >= _IN_A_ROW and steps >= self._patient_until_steps:
            return True
        margin = _STANDARD_ERRORS * stdev(returns) / math.sqrt(len(returns))
        return evaluation.mean - margin >= self._score

    def worth_a_look(self, training_return: float) -> bool:
        """True at each marked new high within the last tenth of the way to the score."""
        self._worst_training = min(self._worst_training, training_return)
        way = self._score - self._worst_training
        if training_return <= max(self._score - way / 10, self._last_look + abs(way) / 50):
            return False
        self._last_look = training_return
        return True
