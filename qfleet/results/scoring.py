"""Scores a stored policy on fresh episodes."""

from contextlib import closing
from dataclasses import dataclass
from statistics import fmean, pstdev

from qfleet.actors.arena import Arena
from qfleet.config.choices import validate
from qfleet.core.errors import blamed_on
from qfleet.core.seeds import stream
from qfleet.results.loading import Code, Opened, PathLike


@dataclass(frozen=True)
class Scores:
    episodes: int
    return_mean: float
    return_std: float
    returns: list[float]
    cut_short: int  # how many episodes hit eval.max_episode_steps


def evaluate(
    run: PathLike,
    *,
    episodes: int | str = 30,
    seed: int | str = 0,
    latest: bool = False,
    trust_code: bool = False,
    env: Code | None = None,
    torso: Code | None = None,
) -> Scores:
    """Play episodes that the run has never seen, under its own evaluation settings.

    `env` and `torso` take the place of the factories that the run names.
    """
    asked = validate({"eval.episodes": episodes, "seed": seed})
    opened = Opened(run, latest, trust_code, ("eval",))
    task = opened.task(env)
    policy = opened.policy(torso, task.spaces)
    policy.network.tuned()
    protocol = opened.protocol.model_copy(update={"episodes": asked.eval.episodes})
    with blamed_on("The evaluation"), closing(Arena(task, protocol)) as arena:
        played = arena.play(policy, protocol.episodes, stream(asked.seed, "fresh episodes"))
    assert played is not None
    returns = [episode.score for episode in played]
    cut_short = sum(episode.cut_short for episode in played)
    return Scores(len(returns), fmean(returns), pstdev(returns), returns, cut_short)
