import numpy as np
import pytest

from qfleet.core.board.messages import Activity, Counts, Report, Weights
from qfleet.core.errors import BadInputError, UnreachableError
from qfleet.core.frames import FrameCodec
from qfleet.core.network import QNetwork
from qfleet.replay_service.client import ReplayClient, shard_statuses
from tests.parts import Bench, step_until_idle

SMALL = {"replay.warmup": 200, "algorithm.n_step": 1, "algorithm.gamma": 0.5}


def stored(bench, count=2000):
    spaces = bench.job.task.spaces
    client = ReplayClient(bench.shards, spaces.stack, 0, np.random.default_rng(0))
    [sample] = client.sample(1, count).result()
    return sample, *FrameCodec(spaces).unpack(sample.frames, sample.frame_ids)


@pytest.mark.parametrize(("clip", "reward"), [(False, 5), (True, 1)])
def test_nothing_spans_a_reset_and_scores_are_never_clipped(tmp_path, clip, reward):
    with Bench(tmp_path, "tests.envs:Counter-v0", SMALL | {"env.clip_rewards": clip}) as bench:
        assert step_until_idle(bench.role("actor")) is Activity.WAITING
        sample, s, next_s = stored(bench)
        returns = bench.reports()["actor 0"].recent_returns
    transitions = set(zip(s[:, 0], sample.reward, sample.discount, next_s[:, 0], strict=True))
    assert transitions == {(0, reward, 0.5, 1), (1, reward, 0.5, 2), (2, reward, 0, 3)}
    assert set(returns) == {15}


def test_the_learner_gets_the_very_stacks_that_an_atari_actor_saw(tmp_path):
    settings = {"replay.warmup": 500, "fleet.envs_per_actor": 2, "algorithm.n_step": 3}
    with Bench(tmp_path, "breakout", settings) as bench:
        actor, acted_on, reached = bench.role("actor"), set(), set()
        real_receive = actor._envs.receive

        def receive():
            actions = actor._choices["action"]
            acted_on.update(zip(map(bytes, actor._observation), actions, strict=True))
            outcome = real_receive()
            reached.update(map(bytes, outcome.successor))
            return outcome

        actor._envs.receive = receive
        step_until_idle(actor)
        sample, s, next_s = stored(bench, 500)
        [status] = shard_statuses(bench.shards)
    assert set(zip(map(bytes, s), sample.action, strict=True)) <= acted_on
    assert set(map(bytes, next_s)) <= reached
    assert status.bytes / status.transitions < 400


def test_an_actor_takes_up_each_version_of_the_weights(tmp_path):
    greedy = {"exploration.epsilon_start": 0, "exploration.epsilon_end": 0}
    with Bench(tmp_path, "CartPole-v1", SMALL | greedy | {"replay.capacity": 200}) as bench:
        actor = bench.role("actor")
        network = QNetwork(bench.job.task.spaces, bench.job.settings.network)
        for version, favourite in ((1, 0), (2, 1)):
            network.head.linear.bias.data[1 + favourite] = 100 * version
            bench.board.publish_weights(Weights(version, 0, 0, False, network.dump_weights()))
            bench.board.check_in(Report("learner", 0, counts=Counts(updates=64 * version)))
            step_until_idle(actor)
            assert set(stored(bench)[0].action) == {favourite}


def test_an_actor_reports_only_an_epsilon_that_it_has_played_with(tmp_path):
    steady = {"exploration.epsilon_start": 0.25, "exploration.epsilon_end": 0.25}
    with Bench(tmp_path, "CartPole-v1", SMALL | steady) as bench:

        def epsilon_once_idle(actor):
            step_until_idle(actor)
            return bench.reports()["actor 0"].figures.get("epsilon")

        assert epsilon_once_idle(bench.role("actor")) == 1  # the warm-up
        late = bench.role("actor", counts=bench.reports()["actor 0"].counts)
        assert epsilon_once_idle(late) is None
        network = QNetwork(bench.job.task.spaces, bench.job.settings.network)
        bench.board.publish_weights(Weights(1, 0, 0, False, network.dump_weights()))
        bench.board.check_in(Report("learner", 0, counts=Counts(updates=64)))
        assert epsilon_once_idle(late) == 0.25


def test_actors_and_neighbouring_seeds_share_no_episodes(tmp_path):
    starts = []
    for seed in (0, 1):
        with Bench(tmp_path, "CartPole-v1", {"seed": seed, "fleet.actors": 3}) as bench:
            starts += [bytes(o) for i in range(3) for o in bench.role("actor", i)._observation]
    assert len(set(starts)) == len(starts) > 6


@pytest.mark.parametrize("fault", ["reward", "observation"])
def test_a_number_that_is_not_finite_is_traced_to_the_environment(tmp_path, fault):
    with (
        Bench(tmp_path, "tests.envs:Fragile-v0", {"env.kwargs.fault": fault}) as bench,
        pytest.raises(BadInputError, match=f"Fragile-v0 gave an? {fault}"),
    ):
        step_until_idle(bench.role("actor"))


def test_an_actor_that_joins_late_waits_for_weights_and_carries_on_the_counts(tmp_path):
    with Bench(tmp_path, "CartPole-v1", SMALL) as bench:
        bench.board.check_in(Report("learner", 0, counts=Counts(updates=5)))
        actor = bench.role("actor", counts=Counts(env_steps=70, inserts=60))
        assert (actor.step(), bench.reports()["actor 0"].counts.env_steps) == (Activity.WAITING, 70)
        network = QNetwork(bench.job.task.spaces, bench.job.settings.network)
        bench.board.publish_weights(Weights(1, 0, 0, False, network.dump_weights()))
        assert actor.step() is Activity.WORKING


def test_a_chunk_whose_answer_is_lost_is_sent_again_and_counts_once(tmp_path):
    with Bench(tmp_path, "CartPole-v1", SMALL | {"fleet.shards": 2}) as bench:
        link, losses = bench.shards[0], [True, True]
        real_call = link.call

        def call(*arguments):
            answer = real_call(*arguments)
            if losses and losses.pop():
                raise UnreachableError("It arrived, but nobody said so.")
            return answer

        link.call, actor = call, bench.role("actor")
        for _ in range(2):
            with pytest.raises(UnreachableError):
                step_until_idle(actor)
        step_until_idle(actor)
        held = sum(status.transitions for status in shard_statuses(bench.shards))
        assert held == bench.reports()["actor 0"].counts.inserts >= 200
