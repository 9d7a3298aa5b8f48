"""Whole runs that must reach an answer known from elsewhere."""

import gymnasium
import numpy as np
import pytest
import redis

import qfleet
from tests.end_to_end.commands import lines
from tests.envs import Loop

INLINE = {"runtime": "inline", "learner.device": "cpu"}


def test_real_actors_and_two_shards_find_the_values_of_dynamic_programming(redis_url, tmp_path):
    """Every episode ends at a time limit, which must not count as the end of the world."""
    settings = {
        "network.torso": "linear",
        "algorithm": {"gamma": 0.9, "n_step": 3},
        "exploration.epsilon_end": 0.3,
        "learner": {"learning_rate": 0.02, "target_sync_updates": 20},
        "replay": {"alpha": 0.6, "capacity": 6000},
    }
    run = qfleet.train(
        "tests.envs:Loop-v0", updates=4000, actors=2, shards=2, redis=redis_url, settings=settings
    )
    q = qfleet.load(run.directory, latest=True).q_values_batch(np.arange(10, 15))
    np.testing.assert_allclose(q, Loop.optimal_q(0.9), rtol=0.05)
    assert (run.summary.updates, run.summary.replay_transitions) == (4000, 6000)

    with redis.Redis.from_url(redis_url) as client:
        assert client.info("commandstats")["cmdstat_hset"]["calls"] > 100
        kept = {key.split(b":")[-1] for key in client.scan_iter()}
        assert kept <= {b"runs", b"copy", b"lease"}  # for monitors; the board is gone
    files = [file for file in run.directory.rglob("*") if file.is_file()]
    assert not any(b"s3cret" in file.read_bytes() for file in files)


@pytest.mark.parametrize("actors", [1, 4])
def test_the_replay_ratio_holds_through_ray(actors):
    settings = {"replay.samples_per_insert": 6, "replay.warmup": 1000}
    run = qfleet.train("CartPole-v1", steps=10_000, actors=actors, settings=settings)
    summary = run.summary
    assert 10_000 <= summary.env_steps < 11_000
    assert summary.samples / (summary.env_steps - 1000) == pytest.approx(6, rel=0.03)
    for line in lines("metrics.jsonl", run.directory):  # all along, not only at the end
        assert 0 <= max(line["inserts"] - 1000, 0) - line["samples"] / 6 < 1500


def test_n_step_returns_that_stop_at_exploration_find_the_cliffs_best_path():
    settings = {
        "network.torso": "linear",
        "algorithm.n_step": 5,
        "exploration.epsilon_end": 0.2,
        "learner": {"learning_rate": 0.05, "target_sync_updates": 20},
        "eval.max_episode_steps": 50,
    }
    run = qfleet.train("CliffWalking-v1", updates=5000, settings=INLINE | settings)
    assert qfleet.evaluate(run.directory, episodes=1, latest=True).returns == [-13]
    best_value = -sum(0.99**step for step in range(13))
    start_values = qfleet.load(run.directory, latest=True).q_values(36)
    assert start_values.max() == pytest.approx(best_value, rel=0.05)


@pytest.mark.parametrize(
    ("shape", "dtype"), [([40, 42, 3], "uint8"), ([1, 40, 40], "float32"), ([36, 36], "uint8")]
)
def test_pictures_in_any_layout_are_learned(shape, dtype):
    kwargs = {"shape": shape, "dtype": dtype}
    settings = {"env.kwargs": kwargs, "replay.warmup": 300, "learner.batch_size": 32}
    run = qfleet.train("tests.envs:Lamp-v0", updates=60, settings=INLINE | settings)
    env, policy = gymnasium.make("Lamp-v0", **kwargs), qfleet.load(run.directory)
    for seed in range(10):
        assert env.step(policy.act(env.reset(seed=seed)[0]))[1] == 1


@pytest.mark.parametrize(
    ("target", "steps", "settings"),
    [
        ("CartPole-v1", 6000, {"replay.alpha": 0.5, "eval.every_steps": 1500}),
        ("pong", 1500, {"replay.warmup": 400, "fleet.envs_per_actor": 2, "eval.episodes": 1}),
    ],
)
def test_two_inline_runs_with_one_seed_give_identical_weights(target, steps, settings):
    def weights(target, **options):
        run = qfleet.train(target, **options).directory
        return run, [(run / f"{name}.safetensors").read_bytes() for name in ("policy", "latest")]

    settings = INLINE | settings | {"learner.target_sync_updates": 4, "eval.max_episode_steps": 200}
    options = {"steps": steps, "actors": 2, "shards": 2, "settings": settings}
    run, first = weights(target, seed=5, **options)
    assert weights(run / "config.toml")[1] == first
    assert weights(target, seed=6, **options)[1][1] != first[1]


@pytest.mark.gpu
def test_a_policy_learned_on_a_gpu_plays_on_the_cpu():
    run = qfleet.train("CartPole-v1", score=475, time="4m", device="cuda")
    assert qfleet.evaluate(run.directory).return_mean > 400


def test_256_actors_and_16_shards_hold_the_ratio_and_solve_cartpole():
    run = qfleet.train("CartPole-v1", score=475, steps="2M", actors=256, shards=16, settings=INLINE)
    assert run.summary.reason == "reached a score of 475"
    lead = (run.summary.inserts - run.settings.replay.warmup) - run.summary.samples / 8
    fleet = run.settings.fleet
    assert 0 <= lead <= 2.5 * 256 * fleet.envs_per_actor * fleet.chunk_steps
