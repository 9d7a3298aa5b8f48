import pytest

from qfleet.config.choices import validate
from qfleet.diagnosis import diagnose
from qfleet.diagnosis.window import Window
from qfleet.summary import RoleSummary, Summary

GIB = 2**30
HEALTHY = {  # much like CartPole
    "state": "running",
    "env_steps": 100_000,
    "inserts": 100_000,
    "updates": 12_000,
    "terminations": 400,
    "return_mean": 480.0,
    "first_return_mean": 22.0,
    "reward_min": 1,
    "reward_max": 1,
    "q_mean": 95,
    "q_predicted": 101,
    "return_earned": 80,
    "epsilon": 0.02,
    "weights_lag_updates": 110,
    "actor_waiting_share": 0.7,
    "actor_environment_share": 0.1,
    "actor_replay_share": 0.02,
    "learner_waiting_share": 0.0,
    "learner_replay_share": 0.05,
    "cpu_share": 0.6,
    "replay_transitions": 100_000,
    "replay_bytes": 5_000_000,
    "roles_memory_bytes": GIB,
    "available_memory_bytes": 8 * GIB,
    "roles": [RoleSummary("actor", 0, "", 1, memory_bytes=9), RoleSummary("learner", 0, "", 2)],
}
ALGORITHM = {"algorithm.gamma": 0.99, "algorithm.double": True}
ACTING = {"actor_waiting_share": 0, "learner_waiting_share": 0.8}


def findings(figures, settings=None):
    """Over two minutes. A figure may be a function of the second."""
    summaries = [
        Summary(seconds=t, **HEALTHY | {k: v(t) if callable(v) else v for k, v in figures.items()})
        for t in range(0, 122, 2)
    ]
    return diagnose(Window(tuple(summaries)), validate(ALGORITHM | (settings or {})))


def warnings(figures, settings=None):
    return [(f.kind, f.setting) for f in findings(figures, settings) if f.level == "warning"]


def test_a_healthy_run_is_told_its_progress_and_its_limit():
    progress, limit, health = findings({})
    assert progress.text == "Recent training episodes return 480, up from 22 at the start."
    assert (limit.kind, health.kind) == ("limited_by_learner", "healthy")


def test_a_run_with_no_figures_yet_is_warming_up():
    [first, _] = diagnose(Window((Summary(state="running"),)), validate({}))
    assert first.kind == "warm_up"


@pytest.mark.parametrize(
    ("figures", "settings", "kind", "setting", "words"),
    [
        ({}, {}, "learner", "replay.samples_per_insert", "from 16"),
        ({"learner_replay_share": 0.6}, {}, "replay", "fleet.shards", "60%"),
        ({**ACTING, "actor_replay_share": 0.7}, {}, "replay", "fleet.shards", "70%"),
        (
            {"actor_waiting_share": 0.05, "cpu_share": 0.9},
            {},
            "both",
            "fleet.actors",
            "90%",
        ),
        (ACTING, {}, "actors", "fleet.actors", "envs_per_actor"),
        ({**ACTING, "actor_environment_share": 0.9}, {}, "environment", "fleet.actors", "Raise"),
        ({**ACTING, "cpu_share": 0.95}, {}, "actors", "fleet.actors", "cores are full"),
        (  # four inline actors that each take a fifth of the time
            {
                "actor_waiting_share": 0.8,
                "learner_waiting_share": 0.75,
                "actor_environment_share": 0.15,
            },
            {"runtime": "inline", "fleet.actors": 4},
            "environment",
            "runtime",
            "ray",
        ),
        (  # the warm-up, when a learner always waits, has only just ended
            {"updates": lambda t: int(t > 115), "learner_waiting_share": lambda t: int(t <= 115)},
            {},
            "learner",
            "replay.samples_per_insert",
            "100%",
        ),
    ],
)
def test_the_side_that_waits_least_is_the_limit(figures, settings, kind, setting, words):
    [limit] = [f for f in findings(figures, settings) if f.kind.startswith("limited")]
    assert (limit.kind, limit.setting, limit.level) == (f"limited_by_{kind}", setting, "note")
    assert words in limit.text + limit.advice


NO_REWARD = {
    "reward_min": 0,
    "reward_max": 0,
    "q_mean": 0.1,
    "q_predicted": 0.1,
    "return_earned": 0,
}
FLAT_COST = {"reward_min": -1, "reward_max": -1, "q_predicted": -90, "return_earned": -99}


@pytest.mark.parametrize(
    ("figures", "settings", "kind", "setting"),
    [
        ({"q_mean": 250}, {}, "divergence", "learner.learning_rate"),  # 1 a step is worth 100
        ({"q_predicted": -250}, {}, "divergence", "learner.learning_rate"),
        ({}, {"algorithm.gamma": 0.9}, "divergence", "learner.learning_rate"),
        ({"return_earned": 30}, {}, "overestimation", "learner.learning_rate"),
        ({"return_earned": 30}, {"algorithm.double": False}, "overestimation", "algorithm.double"),
        (NO_REWARD, {}, "no_reward", "exploration.decay_steps"),
        ({**FLAT_COST, "terminations": 0}, {}, "no_reward", "exploration.decay_steps"),
        ({"weights_lag_updates": 1500}, {}, "stale_weights", "fleet.chunk_steps"),
        (
            {"weights_lag_updates": 12_000},
            {"learner.target_sync_updates": "1M"},
            "stale_weights",
            "learner.target_sync_updates",
        ),
        ({"replay_bytes": 9 * GIB}, {}, "memory", "replay.capacity"),  # half full
        ({"roles_memory_bytes": lambda t: GIB + t * 2**20}, {}, "memory", None),
        (
            {"roles": [RoleSummary("actor", 3, "", 1, activity="silent")]},
            {},
            "silence",
            "fleet.silence_seconds",
        ),
    ],
)
def test_each_fault_gets_its_one_warning(figures, settings, kind, setting):
    assert warnings(figures, settings) == [(kind, setting)]
    assert findings(figures, settings)[0].kind == kind
    assert "healthy" not in [finding.kind for finding in findings(figures, settings)]


@pytest.mark.parametrize(
    ("figures", "settings"),
    [
        ({"q_mean": 130}, {}),
        ({"q_mean": 450, "q_predicted": 400, "return_earned": 350}, {"algorithm.gamma": 1}),
        ({"return_earned": lambda t: 30 if t > 100 else 80}, {}),
        ({"return_earned": 30, "epsilon": 0.5}, {}),
        ({"reward_min": -1, "q_predicted": 0.4, "return_earned": -0.1}, {}),
        ({**NO_REWARD, "env_steps": 5000}, {}),
        (FLAT_COST, {}),
        ({"weights_lag_updates": 2600}, {"learner.target_sync_updates": 2500}),
        ({"replay_bytes": 9 * GIB}, {"limits.steps": 120_000}),
        ({"roles_memory_bytes": lambda t: GIB * (1 + (t > 100))}, {}),
        ({"roles_memory_bytes": lambda t: GIB + t * 2**20, "seconds_left": 600}, {}),
    ],
    ids=[
        "an overshoot",
        "no discount",
        "a brief dip",
        "still exploring",
        "returns near zero",
        "no reward so far",
        "a cost that the goal ends",
        "Ape-X's period",
        "replay that never fills",
        "a library loaded late",
        "a leak that the run outlasts",
    ],
)
def test_what_healthy_runs_do_raises_no_alarm(figures, settings):
    assert warnings(figures, settings) == []
