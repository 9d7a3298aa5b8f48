from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from qfleet.actors.arena import Arena
from qfleet.actors.evaluator import EvalSchedule
from qfleet.actors.tasks import find_task
from qfleet.core.board.messages import Activity, Counts, Episode, Orders, View, Weights
from qfleet.core.policy import Policy
from qfleet.core.settings import EnvSettings, EvalSettings, NetworkSettings
from tests.parts import Bench


def play(env, episodes, torso="linear", **settings):
    task = find_task(env)
    policy = Policy(task.spaces, NetworkSettings(torso=torso))
    policy.network.head.linear.weight.data.zero_()  # so it always takes the first action
    with closing(Arena(task, EvalSettings(episodes=episodes, **settings))) as arena:
        return arena.play(policy, episodes, np.random.default_rng(0))


def test_short_episodes_are_not_favoured():
    """Random CartPole lasts 22.2 steps on average; the first ten to end would last far fewer."""
    episodes = play(EnvSettings(id="CartPole-v1"), 1003, epsilon=1)
    assert len(episodes) == 1003
    assert np.mean([episode.score for episode in episodes]) == pytest.approx(22.2, abs=1.2)


def test_an_episode_that_never_ends_is_cut_short_and_says_so():
    episodes = play(EnvSettings(id="CliffWalking-v1"), 2, max_episode_steps=40)
    assert episodes == [Episode(-40, 40, cut_short=True)] * 2


def test_an_atari_score_is_for_a_whole_game_and_unclipped():
    env = EnvSettings(id="ms_pacman", clip_rewards=True, life_ends_return=True)
    [episode] = play(env, 1, "small")
    assert (episode.score, episode.cut_short) == (60, False)  # standing still eats six dots
    assert episode.steps > 450  # three lives


def test_by_default_an_evaluator_rests_so_as_to_take_its_share_unless_asked():
    schedule = EvalSchedule(EvalSettings(cpu_share=0.05), cores=2)
    assert schedule.due(View(), now=0)
    schedule.record(View(), now=3, cost_seconds=3)  # 5% of two cores for 30 s
    assert (schedule.due(View(), 29.9), schedule.due(View(), 30.1)) == (False, True)
    assert schedule.due(View(orders=Orders(evaluations_asked=1)), 4)


def test_a_fixed_protocol_goes_by_steps_alone():
    schedule = EvalSchedule(EvalSettings(every_steps=100), cores=2)
    schedule.record(View(Counts(env_steps=130)), now=0, cost_seconds=1000)
    assert not schedule.due(
        View(Counts(199, evaluated_steps=100), orders=Orders(evaluations_asked=1)), 1e9
    )
    assert schedule.due(View(Counts(200, evaluated_steps=100)), 0)


@pytest.mark.parametrize(("score", "rest"), [(16, 360), (15, 90)])
def test_an_evaluator_rests_less_after_reaching_the_goal(tmp_path, monkeypatch, score, rest):
    clock = SimpleNamespace(monotonic=lambda: 0, process_time=iter([0, 40]).__next__)
    monkeypatch.setattr("qfleet.actors.evaluator.time", clock)
    with Bench(
        tmp_path, "tests.envs:Counter-v0", {"limits.score": score, "eval.confirming_steps": 0}
    ) as bench:
        data = Policy(bench.job.task.spaces, bench.job.settings.network).network.dump_weights()
        bench.board.publish_weights(Weights(1, 50, 5, False, data))
        evaluator = bench.role("evaluator")
        evaluator.step()
        assert [evaluator._schedule.due(View(), rest + off) for off in (-1, 1)] == [False, True]


@pytest.mark.parametrize(("score", "episodes"), [(16, 10), (15, 30)])
def test_a_promising_score_is_confirmed_with_the_same_frozen_weights(tmp_path, score, episodes):
    with Bench(
        tmp_path, "tests.envs:Counter-v0", {"limits.score": score, "eval.confirming_steps": 0}
    ) as bench:
        data = Policy(bench.job.task.spaces, bench.job.settings.network).network.dump_weights()
        first, evaluator = Weights(1, 50, 5, False, data), bench.role("evaluator")
        assert evaluator.step() is Activity.WAITING
        bench.board.publish_weights(first)
        real_values = evaluator._policy.q_values_packed

        def values_as_newer_weights_come(observations):
            bench.board.publish_weights(Weights(2, 99, 9, False, b"never loaded"))
            return real_values(observations)

        evaluator._policy.q_values_packed = values_as_newer_weights_come
        assert evaluator.step() is Activity.WORKING
        [evaluation] = bench.board.collect()[1]
    assert (evaluation.weights, evaluation.returns) == (first, [15] * episodes)


@pytest.mark.parametrize(("trained", "wanted"), [(50_000, 2000), (4000, 1000)])
def test_weights_that_may_be_the_best_play_on_and_others_do_not(tmp_path, trained, wanted):
    """Pushing one way, a pole falls in 8 to 11 steps. Pushing towards its lean, it stays longer."""
    settings = {"network.torso": "linear", "network.dueling": False, "eval.confirming_steps": 2000}
    with Bench(tmp_path, "CartPole-v1", settings) as bench:
        network = Policy(bench.job.task.spaces, bench.job.settings.network).network
        evaluator, steps, episodes = bench.role("evaluator"), [], []
        for lean in (1, 0):
            network.head.linear.weight.data = torch.tensor([[0, 0, 0, 0], [0, 0, lean, 0.0]])
            weights = Weights(1, trained, 0, False, network.dump_weights())
            played = evaluator._evaluate(weights).episodes
            steps.append(sum(episode.steps for episode in played))
            episodes.append(len(played))
    assert (wanted <= steps[0] < wanted + 700, episodes[1]) == (True, 10)
