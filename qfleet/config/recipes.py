"""Defaults that learn, chosen by the kind of environment and never by its name."""

from qfleet.actors.atari import AtariTask
from qfleet.actors.environments import Task
from qfleet.config.choices import Choices

# Over the defaults in `Settings`, which suit vectors. On a CPU a fresh step of an image task costs
# little more than a replayed one, so the replay ratio is low.
_IMAGES: Choices = {
    "algorithm.double": False,
    "algorithm.stop_at_exploration": False,
    "exploration.epsilon_end": 0.01,
    "exploration.decay_steps": 50_000,
    "learner.learning_rate": 1.5e-3,
    "learner.learning_rate_end_share": 0.15,  # what finds a way to play is too coarse to refine it
    "learner.target_sync_updates": 100,
    "learner.target_tau": 0.02,  # an average of recent networks plays far better than any one
    "replay.capacity": 400_000,
    "replay.warmup": 10_000,
    "replay.samples_per_insert": 2,
    "replay.alpha": 0.5,
}
_ATARI: Choices = {
    "env.clip_rewards": True,
    "eval.epsilon": 0.001,  # Rainbow's: at 0, a policy that never presses FIRE would just wait
}


def recipe(task: Task) -> Choices:
    choices = dict(_IMAGES) if task.spaces.image else {}
    if isinstance(task, AtariTask):
        choices |= _ATARI
        choices["env.sticky_actions"] = task.sticky_actions
        choices["env.life_ends_return"] = task.life_ends_return
    if task.max_episode_steps:
        choices["eval.max_episode_steps"] = task.max_episode_steps
    return choices


def default_limits(task: Task) -> Choices:
    """For a run that was given no limit."""
    steps = 2_500_000 if task.spaces.image else 500_000
    return {"limits.steps": steps, "limits.score": task.solved_score}
