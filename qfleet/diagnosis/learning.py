"""Is it learning? Rules on returns, rewards and Q-values."""

from qfleet.core.settings import Settings
from qfleet.core.units import spell_number
from qfleet.diagnosis.window import Window
from qfleet.summary import Finding, Summary

_BOUND_MARGIN = 2  # healthy Q-values overshoot the largest possible return, but never twice over
_LASTING_SECONDS = 30
_MOSTLY_GREEDY_EPSILON = 0.1  # above it, exploring alone keeps returns far below their Q-values
_PATIENT_WARM_UPS = 10
_MOST_CLIPPED_SHARE = 0.02


def progress(recent: Window, settings: Settings) -> Finding:
    now, warmup = recent.now, settings.replay.warmup
    if settings.is_offline:
        text = f"{now.updates:,} updates from {now.replay_transitions:,} logged transitions"
        if now.best_eval_return_mean is not None:
            text += f". The best evaluation scored {spell_number(now.best_eval_return_mean)}"
        return Finding("progress", "note", f"{text}.")
    if not now.updates:
        text = f"Warming up: replay has {now.inserts:,} transitions. Updates begin at {warmup:,}."
        return Finding("warm_up", "note", text, setting="replay.warmup")
    if now.return_mean is None:
        return Finding("progress", "note", "No training episode has ended yet.")
    text = f"Recent training episodes return {spell_number(now.return_mean)}"
    if (first := now.first_return_mean) is not None and first != now.return_mean:
        way = "up" if now.return_mean > first else "down"
        text += f", {way} from {spell_number(first)} at the start"
    if now.best_eval_return_mean is not None:
        text += f". The best evaluation scored {spell_number(now.best_eval_return_mean)}"
    return Finding("progress", "note", f"{text}.")


def values(recent: Window, settings: Settings) -> Finding | None:
    now = recent.now
    if now.reward_min is None or now.reward_max is None:
        return None
    largest_reward = max(-now.reward_min, now.reward_max)
    bound = largest_reward * settings.horizon
    q = max(now.q_mean or 0, now.q_predicted or 0, key=abs)
    if abs(q) > _BOUND_MARGIN * bound + 1:  # an untrained network's values are within 1
        return Finding(
            "divergence",
            "warning",
            f"Q-values are diverging: they average {spell_number(q)}, and the rewards seen allow "
            f"no return beyond ±{spell_number(bound)}.",
            "Lower learner.learning_rate. Raising learner.target_sync_updates or lowering "
            "algorithm.gamma also steadies them.",
            "learner.learning_rate",
        )
    lasting = recent.last(_LASTING_SECONDS)
    if lasting.seconds < _LASTING_SECONDS or not all(
        _promises_too_much(summary, largest_reward) for summary in lasting.summaries
    ):
        return None
    assert now.q_predicted is not None
    assert now.return_earned is not None
    setting, change = ("algorithm.double", "Set algorithm.double to true")
    if settings.algorithm.double or settings.algorithm.munchausen:
        setting, change = ("learner.learning_rate", "Lower learner.learning_rate")
    return Finding(
        "overestimation",
        "warning",
        f"Q-values overestimate: actions valued at {spell_number(now.q_predicted)} go on to "
        f"earn {spell_number(now.return_earned)}.",
        f"{change}, or raise algorithm.n_step.",
        setting,
    )


def clipping(recent: Window, settings: Settings) -> Finding | None:
    share, network = recent.last(_LASTING_SECONDS).mean("clipped_share"), settings.network
    if share is None or share < _MOST_CLIPPED_SHARE:
        return None
    return Finding(
        "clipping",
        "warning",
        f"{share:.0%} of C51's targets fall outside its support and are clipped.",
        "Widen network.v_min and network.v_max, or leave them out."
        if network.v_min is not None
        else "Set network.v_min and network.v_max.",
        "network.v_max",
    )


def _promises_too_much(summary: Summary, largest_reward: float) -> bool:
    """By more than all that is earned, and by more than one reward could explain."""
    predicted, earned, epsilon = summary.q_predicted, summary.return_earned, summary.epsilon
    if predicted is None or earned is None or epsilon is None or not largest_reward:
        return False
    excess = predicted - earned
    return epsilon <= _MOSTLY_GREEDY_EPSILON and excess > max(abs(earned), largest_reward)


def rewards(recent: Window, settings: Settings) -> Finding | None:
    """A reward that never varies teaches nothing, unless episodes end and so put a stop to it."""
    now = recent.now
    reward = now.reward_max
    if not now.updates or reward is None or reward != now.reward_min:
        return None
    if reward and now.terminations:
        return None
    text = f"No reward has been seen in {now.env_steps:,} steps"
    if reward:
        text = f"Each of {now.env_steps:,} steps has paid {reward:g}, and no episode has terminated"
    patience = max(_PATIENT_WARM_UPS * settings.replay.warmup, settings.exploration.decay_steps)
    return Finding(
        "no_reward",
        "warning" if now.env_steps >= patience else "note",
        f"{text}, so there is nothing to learn from yet.",
        "Check that the environment can pay. Explore for longer with exploration.decay_steps, or "
        "add rewards along the way.",
        "exploration.decay_steps",
    )
