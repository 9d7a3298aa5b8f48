"""Takes evaluations, keeps the best and the last weights, and says when the score is met."""

from collections.abc import Callable

from qfleet.core.board.messages import Evaluation, Weights
from qfleet.run_directory import RunDirectory
from qfleet.run_files import BEST, LATEST
from qfleet.supervision.goal import Goal
from qfleet.supervision.tally import Tally


class Referee:
    def __init__(self, directory: RunDirectory, tally: Tally, say: Callable[[str], None]) -> None:
        self.winner: Evaluation | None = None
        settings = directory.job.settings
        score, self._polish_share = settings.limits.score, settings.eval.polish_share
        self._goal = None if score is None else Goal(score, self._polish_share)
        self._directory, self._tally, self._say = directory, tally, say
        self._has_cut_short = False

    def wants_a_look(self) -> bool:
        training = self._tally.return_mean
        return bool(self._goal and training is not None and self._goal.worth_a_look(training))

    def take_evaluation(self, evaluation: Evaluation, *, ending: bool) -> None:
        if self.winner:
            return
        tally, weights = self._tally, evaluation.weights
        tally.eval_return_mean = evaluation.mean
        if self._goal and not ending and self._goal.met_by(evaluation):
            self.winner = evaluation  # the run ends on these weights, whatever came after them
            self._directory.write_policy(LATEST, weights, evaluation.mean)
        if is_last := bool(weights.last or self.winner):
            tally.last_eval_return_mean = evaluation.mean
        self._directory.write_evaluation(evaluation, round(tally.seconds, 3), is_last=is_last)
        best = tally.best_eval_return_mean
        if best is None or evaluation.mean >= best or (self.winner and not self._polish_share):
            tally.best_eval_return_mean = evaluation.mean
            self._directory.write_policy(BEST, weights, evaluation.mean)
        if cut := sum(episode.cut_short for episode in evaluation.episodes):
            tell = self._directory.log if self._has_cut_short else self._say  # shown once
            tell(f"{cut} evaluation episodes hit eval.max_episode_steps.")
            self._has_cut_short = True

    def take_latest(self, weights: Weights | None) -> None:
        """Until something has been evaluated, the latest weights are also the best there are."""
        if weights and not self.winner:
            self._directory.write_policy(LATEST, weights)
            if self._tally.best_eval_return_mean is None:
                self._directory.write_policy(BEST, weights)
