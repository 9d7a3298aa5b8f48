"""Plays whole episodes with a frozen policy, for the evaluator and for `qfleet eval`."""

from collections.abc import Callable

import numpy as np

from qfleet.actors.environments import Environments, Task
from qfleet.actors.exploration import epsilon_greedy
from qfleet.core.board.messages import Episode
from qfleet.core.policy import Policy
from qfleet.core.seeds import draw_seeds
from qfleet.core.settings import EvalSettings


class Arena:
    """In a round each environment plays exactly one episode, so short ones are not favoured.

    The environments are vectors of one, so that one whose episode is over costs nothing. They are
    made when they are first needed, and take the lowest indexes.
    """

    def __init__(self, task: Task, settings: EvalSettings) -> None:
        self._task, self._settings = task, settings
        self._envs: list[Environments] = []

    def play(
        self,
        policy: Policy,
        episodes: int,
        rng: np.random.Generator,
        go_on: Callable[[], bool] = lambda: True,
    ) -> list[Episode] | None:
        """Asks `go_on` at every step, and gives None if the answer is no."""
        played: list[Episode] = []
        while len(played) < episodes:
            count = min(episodes - len(played), self._settings.instances)
            for index in range(len(self._envs), count):
                self._envs.append(self._task.open(range(index, index + 1)))
            if (results := self._play_round(policy, count, rng, go_on)) is None:
                return None
            played += results
        return played

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _play_round(
        self, policy: Policy, count: int, rng: np.random.Generator, go_on: Callable[[], bool]
    ) -> list[Episode] | None:
        seeds = draw_seeds(rng, count)
        playing = {i: self._envs[i].reset(seeds[i : i + 1]) for i in range(count)}
        scores, steps = [0.0] * count, [0] * count
        for _ in range(self._settings.max_episode_steps):
            if not playing:
                break
            if not go_on():
                return None
            q = policy.q_values_packed(np.concatenate(list(playing.values())))
            actions, _drawn = epsilon_greedy(q, self._settings.epsilon, rng)
            for row, i in enumerate(playing):
                self._envs[i].send(actions[row : row + 1])
            for i in list(playing):
                outcome = self._envs[i].receive()
                scores[i] += float(outcome.reward[0])
                steps[i] += 1
                playing[i] = outcome.observation
                if outcome.ended[0]:
                    del playing[i]
        return [Episode(scores[i], steps[i], cut_short=i in playing) for i in range(count)]
