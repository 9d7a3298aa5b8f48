import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

import qfleet
from qfleet.actors.atari import games
from qfleet.config.choices import flatten, to_toml, validate
from qfleet.config.provenance import provenance
from qfleet.config.resolve import resolve
from qfleet.reports.human import RANDOM_AND_HUMAN
from qfleet.reports.statistics import estimate, interquartile_mean, mean, median

TWINS = {
    mean: lambda *tasks, axis: np.mean([np.mean(runs, axis) for runs in tasks], axis=0),
    median: lambda *tasks, axis: np.median([np.mean(runs, axis) for runs in tasks], axis=0),
    interquartile_mean: lambda *tasks, axis: scipy.stats.trim_mean(
        np.concatenate(tasks, axis), 0.25, axis
    ),
}


@given(st.lists(st.lists(st.floats(-99, 99), min_size=1, max_size=9), min_size=2, max_size=5))
def test_the_aggregates_are_scipys(tasks):
    tasks = list(map(np.array, tasks))
    for statistic, twin in TWINS.items():
        assert statistic(tasks) == pytest.approx(twin(*tasks, axis=-1), abs=1e-9)


@pytest.mark.parametrize("statistic", TWINS)
def test_the_intervals_are_scipys_with_each_task_resampled_apart(statistic):
    rng = np.random.default_rng(0)
    tasks = [rng.normal(centre, 1, runs) for centre, runs in ((0, 5), (1, 8), (2, 5), (30, 6))]
    theirs = scipy.stats.bootstrap(tasks, TWINS[statistic], method="percentile", rng=rng)
    assert estimate(statistic, tasks)[1:] == pytest.approx(theirs.confidence_interval, abs=0.05)


def test_the_57_games_are_ales():
    assert len(RANDOM_AND_HUMAN.keys() & games()) == 57


def write_run(name, task, seed, returns, steps=1000, state="finished", updates=100, **settings):
    (run := Path("runs", name)).mkdir(parents=True)
    config = {"seed": seed, "env": {"id": task}, "checkpoint": {"mirror": name}} | settings
    (run / "config.toml").write_text(tomli_w.dumps(config))
    (run / "summary.json").write_text(
        json.dumps({"state": state, "env_steps": steps, "updates": updates})
    )
    with (run / "evaluations.jsonl").open("w") as file:
        for n, score in enumerate(returns, 1):
            when = {"env_steps": steps * n // len(returns), "seconds": n, "weights_version": n}
            when["updates"] = updates * n // len(returns)
            for offset in (-1, 1):
                print(
                    json.dumps(when | {"last": n == len(returns), "return": score + offset}),
                    file=file,
                )
    return run


def write_commands(run, *commands):
    lines = "".join(json.dumps(command) + "\n" for command in commands)
    (run / "provenance.jsonl").write_text(lines + '{"torn')


def labels(report):
    return [(row.group, row.runs) for row in report.rows]


def test_runs_are_grouped_by_what_differs_within_a_task_and_scored_by_their_last_weights():
    for seed in range(3):
        for steps, gain in ((1, 0), (3, 1)):
            both = {"algorithm": {"n_step": steps}, "replay": {"alpha": steps / 10}}
            write_run(f"p{seed}{steps}", "pong", seed, [21, [-20.7, 14.6][gain]], **both)
            write_run(f"b{seed}{steps}", "boxing", seed, [0, 0.1 + 12 * seed**2], **both)
    report = qfleet.report(["runs", "runs/p01"])
    assert [group.label for group in report.groups] == ["algorithm.n_step=1", "algorithm.n_step=3"]
    assert report.groups[1].settings == {"algorithm.n_step": 3, "replay.alpha": 0.3}
    boxing, pong, both = report.rows[3:]
    assert (boxing.mean.value, *boxing.median) == pytest.approx((20.1, 12.1, 0.1, 48.1))
    assert (pong.mean.value, pong.best_mean, pong.runs) == (pytest.approx(14.6), 21, 3)
    # Normalised, Pong has 1, 1 and 1, and Boxing has 0, 1 and 4.
    assert (both.mean.value, both.interquartile_mean.value) == pytest.approx((4 / 3, 1))
    assert (report.notes, "2 Atari games, human-normalised" in str(report)) == ([], True)
    curves = report.plot("curves.png").axes
    assert [len(axes.lines) for axes in curves] == [2] * 6
    assert curves[0].lines[1].get_xydata()[-1] == pytest.approx([1000, 1])


def test_what_is_not_comparable_is_said_and_one_seed_gives_no_interval():
    write_run("a", "pong", 0, [1], eval={"epsilon": 0.05})
    write_run("b", "pong", 1, [2], eval={"epsilon": 0})
    write_run("c", "pong", 1, [3], steps=500, eval={"epsilon": 0})
    write_run("d", "pong", 2, [99], state="failed", eval={"epsilon": 0})
    report = qfleet.report("runs")
    assert report.rows[0].mean == (1, None, None)
    assert report.rows[2].runs == 2
    for words in (
        "d is left out",
        "protocols differ, in eval.epsilon",
        "from 500 to 1,000 steps",
        "share a seed",
        "no interval",
    ):
        assert words in str(report)


def test_a_default_that_follows_from_the_task_splits_nothing():
    write_run("a", "CartPole-v1", 0, [1], algorithm={"gamma": 0.995})
    write_run("b", "pong", 0, [1], algorithm={"gamma": 0.99})
    assert [group.label for group in qfleet.report("runs").groups] == ["all runs"]


def test_settings_are_compared_by_value():
    for seed, value in enumerate([[0, {"a": 1, "b": 2}], [-0.0, {"b": 2.0, "a": 1.0}], [0.5]]):
        algorithm = {"conservative": value[0], "kwargs": {"x": value}}
        write_run(str(seed), "Maze", seed, [1], algorithm=algorithm)
    assert labels(qfleet.report("runs")) == [
        ("algorithm.conservative=0", 2),
        ("algorithm.conservative=0.5", 1),
    ]


@pytest.mark.parametrize("key", ["algorithm.loss", "env.id"])
def test_runs_of_other_versions_of_a_file_are_kept_apart(key):
    for seed, digests in enumerate([["aa"], ["aa", "aa"], ["bb"], ["aa", "bb"], []]):
        run = write_run(str(seed), "maze.py:make", seed, [1], algorithm={"loss": "my.py:loss"})
        if digests:
            write_commands(run, *({"source_sha256": {key: each}} for each in digests))
    report = qfleet.report("runs")
    assert labels(report) == [
        (f"code_sha256.{key}={version}", runs)
        for version, runs in (("aa", 2), ("bb", 1), ("aa then bb", 1), ("unset", 1))
    ]
    assert report.notes == [
        f"The code of {key} changed between the commands of runs/3.",
        f"The code of {key} differs between runs, or some have no record of it.",
    ]


def test_atari_games_are_not_averaged_over_other_algorithms_or_protocols():
    for game, head, sticky, steps in (("pong", "c51", 0.25, 500), ("breakout", "qr", 0, 1000)):
        env = {"id": game, "sticky_actions": sticky}
        write_run(game, game, 0, [1], steps, env=env, network={"head": head})
    report = qfleet.report("runs")
    assert [group.label for group in report.groups] == ["network.head=qr", "network.head=c51"]
    assert "protocols differ, in env.sticky_actions" in str(report)
    assert "Atari games differ in length, from 500 to 1,000 steps" in str(report)


def test_default_runs_on_games_with_other_actions_are_one_group():
    for game in ("pong", "breakout"):
        run = write_run(game, game, 0, [1])
        (run / "config.toml").write_text(to_toml(resolve(game, {}).settings))
    assert labels(qfleet.report("runs"))[-1] == ("all runs", 2)


def test_each_game_may_have_its_own_data_and_goal():
    for count, game in enumerate(("pong", "breakout")):
        replay = {"dataset": game, "capacity": count}
        write_run(game, game, 0, [1], replay=replay, limits={"score": count})
    assert labels(qfleet.report("runs"))[-1] == ("all runs", 2)


def test_a_run_whose_settings_changed_on_a_resume_is_named_and_kept_apart():
    job = resolve("CartPole-v1", {"runtime": "inline"})

    def command(changes):
        settings = validate(flatten(job.settings.model_dump()) | changes)
        return provenance(replace(job, settings=settings))

    harmless = {"limits.steps": 9, "checkpoint.keep": 9, "learner.threads": 9}
    telling = {"learner.learning_rate": 0.5, "learner.kwargs.place": "/home/someone"}
    for seed, changes in enumerate([{}, harmless, telling]):
        run = write_run(str(seed), "CartPole-v1", seed, [1])
        write_commands(run, {}, command({}), command(changes))
    assert "someone" not in (run / "provenance.jsonl").read_text()
    report = qfleet.report("runs")
    assert labels(report) == [
        ("changed_on_resume=unset", 2),
        ("changed_on_resume=learner.kwargs.place learner.learning_rate", 1),
    ]
    [note] = report.notes
    assert "runs/2 changed learner.kwargs.place, learner.learning_rate on a resume" in note


def test_a_run_is_as_long_as_it_was_at_its_last_evaluation():
    write_run("a", "Maze", 0, [1], steps=1000)
    resumed = write_run("b", "Maze", 1, [1], steps=400)
    (resumed / "summary.json").write_text(json.dumps({"state": "stopped", "env_steps": 1000}))
    report = qfleet.report("runs")
    assert (report.rows[0].shortest, report.rows[0].longest) == (400, 1000)
    assert "runs/b is scored at 400 steps" in str(report)
    assert "differ in length, from 400 to 1,000 steps" in str(report)


def test_runs_from_logged_data_are_measured_in_updates():
    for seed, updates in enumerate((10, 40)):
        write_run(str(seed), "Maze", seed, [1] * 5, steps=0, updates=updates, fleet={"actors": 0})
    write_run("empty", "", 0, [], steps=0, fleet={"actors": 0})
    write_run("unset", "", 0, [], steps=0, fleet={"actors": 0}, env={})
    report = qfleet.report("runs")
    assert str(report).count("10 to 40 updates") == 2  # in the table, and in a note
    assert str(report).count("left out: it has no environment") == 2
    by_work = report.plot().axes[0]
    assert by_work.get_xlabel() == "Updates"
    assert by_work.lines[0].get_xdata()[[0, -1]].tolist() == [8, 10]


def test_text_stays_text_in_the_csv_the_table_and_the_plot():
    write_run("a", "=cmd|' /C calc'!A0", 0, [-3], **{"@key": " +1"})
    write_run("b", "=cmd|' /C calc'!A0", 0, [-3], **{"@key": "$\\nosuch{$ \x1b[2J"})
    report = qfleet.report("runs")
    report.to_csv("table.csv")
    with Path("table.csv").open(newline="") as file:
        first, _ = csv.DictReader(file)
    assert (first["task"], first["'@key"], first["group"]) == (
        "'=cmd|' /C calc'!A0",
        "' +1",
        "'@key= +1",
    )
    assert (first["mean"], first["mean_low"]) == ("-3.0", "")
    assert "\x1b" not in str(report)
    report.plot("curves.svg")
    assert "nosuch" in Path("curves.svg").read_text()
