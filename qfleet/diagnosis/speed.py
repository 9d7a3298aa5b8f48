"""Why is it not faster? The limiter makes the faster side wait, so the other side is the limit."""

from dataclasses import dataclass, fields

from qfleet.core.settings import Settings
from qfleet.diagnosis.window import Window
from qfleet.summary import Finding

_SECONDS = 30
_BUSY_SHARE = 0.85
_FULL_CPU_SHARE = 0.8  # the shards, the board and Ray take most of the rest


@dataclass(frozen=True)
class _Shares:
    """The means of the figures with these names."""

    actor_waiting_share: float
    actor_environment_share: float
    actor_replay_share: float
    learner_waiting_share: float
    learner_replay_share: float
    cpu_share: float


def bottleneck(recent: Window, settings: Settings) -> Finding | None:
    learning = bool(recent.now.updates)
    alike = Window(tuple(s for s in recent.summaries if bool(s.updates) == learning)).last(_SECONDS)
    means = [alike.mean(each.name) for each in fields(_Shares)]
    if None in means:
        return None
    shares = _Shares(*(mean or 0 for mean in means))
    acting, updating = 1 - shares.actor_waiting_share, 1 - shares.learner_waiting_share
    in_turn = settings.fleet.actors if settings.runtime == "inline" else 1
    learner_is_busier = updating > acting * in_turn
    if learner_is_busier and shares.learner_replay_share > updating / 2:
        return _replay("the learner spends", shares.learner_replay_share, settings)
    if not learner_is_busier and shares.actor_replay_share > acting / 2:
        return _replay("actors spend", shares.actor_replay_share, settings)
    if min(acting, updating) >= _BUSY_SHARE:
        return _both(shares, settings)
    return _learner(shares, settings) if learner_is_busier else _actors(shares, settings)


def _both(shares: _Shares, settings: Settings) -> Finding:
    return Finding(
        "limited_by_both",
        "note",
        "Actors and the learner both limit the speed: neither waits long, and they get "
        f"{min(shares.cpu_share, 1):.0%} of the cores.",
        f"With free cores, raise fleet.actors from {settings.fleet.actors} and learner.threads.",
        "fleet.actors",
    )


def _learner(shares: _Shares, settings: Settings) -> Finding:
    ratio = settings.replay.samples_per_insert
    advice = f"Lower replay.samples_per_insert from {ratio:g} for more steps and less reuse of each"
    if settings.learner.device == "cpu":
        advice += ", or use a smaller network or a GPU"
    else:
        advice += ", or raise learner.batch_size"
    return Finding(
        "limited_by_learner",
        "note",
        f"The learner limits the speed: it works {1 - shares.learner_waiting_share:.0%} of the "
        f"time, and actors wait {shares.actor_waiting_share:.0%} of theirs.",
        f"{advice}.",
        "replay.samples_per_insert",
        "learner",
    )


def _actors(shares: _Shares, settings: Settings) -> Finding:
    acting = 1 - shares.actor_waiting_share
    waits = f"the learner waits {shares.learner_waiting_share:.0%} of its time"
    setting = "fleet.actors"
    advice = f"Raise fleet.actors from {settings.fleet.actors}: `qfleet scale` does so at once."
    if settings.runtime == "inline":
        setting, advice = "runtime", "Inline roles take turns. Set runtime to ray, and add actors."
    elif shares.cpu_share >= _FULL_CPU_SHARE:
        advice = "The cores are full, so raising fleet.actors (--actors) takes a larger machine."
    if shares.actor_environment_share > acting / 2:
        text = (
            f"The environment limits the speed: actors spend {shares.actor_environment_share:.0%} "
            f"of their time stepping it, and {waits}."
        )
        return Finding("limited_by_environment", "note", text, advice, setting, "actor")
    text = f"Actors limit the speed, mostly by choosing and storing actions, and {waits}."
    advice += " More fleet.envs_per_actor make each choice cheaper."
    return Finding("limited_by_actors", "note", text, advice, setting, "actor")


def _replay(who_spends: str, share: float, settings: Settings) -> Finding:
    return Finding(
        "limited_by_replay",
        "note",
        f"Replay limits the speed: {who_spends} {share:.0%} of the time waiting for shards.",
        f"Raise fleet.shards (--shards) from {settings.fleet.shards} if there are idle cores. More "
        "fleet.chunk_steps and learner.batches_per_fetch mean fewer calls.",
        "fleet.shards",
        "shard",
    )
