import csv
import json
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

import qfleet
from qfleet.actors.atari import games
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


def write_run(name, task, seed, returns, steps=1000, state="finished", **settings):
    (run := Path("runs", name)).mkdir(parents=True)
    config = {"seed": seed, "env": {"id": task}, "checkpoint": {"mirror": name}} | settings
    (run / "config.toml").write_text(tomli_w.dumps(config))
    (run / "summary.json").write_text(json.dumps({"state": state, "env_steps": steps}))
    with (run / "evaluations.jsonl").open("w") as file:
        for n, score in enumerate(returns, 1):
            when = {"env_steps": steps * n // len(returns), "seconds": n, "weights_version": n}
            for offset in (-1, 1):
                print(
                    json.dumps(when | {"last": n == len(returns), "return": score + offset}),
                    file=file,
                )


def test_runs_are_grouped_by_what_differs_within_a_task_and_scored_by_their_last_weights():
    for seed in range(3):
        for steps, gain in ((1, 0), (3, 1)):
            both = {"algorithm": {"n_step": steps}, "replay": {"alpha": steps / 10}}
            write_run(f"p{seed}{steps}", "pong", seed, [21, [-20.7, 14.6][gain]], **both)
            write_run(f"b{seed}{steps}", "boxing", seed, [0, 0.1 + 12 * seed**2], **both, x=1)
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
