"""The examples, run as the docs say."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.end_to_end.commands import qfleet, summary
from tests.machine import ROOT


@pytest.fixture(autouse=True)
def _examples_here():
    shutil.copytree(ROOT / "examples", "examples")


def test_from_a_maze_in_a_file_to_a_deployed_policy_with_a_torso_of_ones_own():
    own = "--set=network.torso=examples/own_torso.py:Residual"
    done = qfleet("train", "examples/maze.py:make", "--score", "-15", own, "--run-dir", "maze")
    assert (done.returncode, done.stderr) == (0, "")
    assert "qfleet play maze --trust-code" in done.stdout

    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    refused = qfleet("export", "../maze", "--onnx", "maze.onnx")
    assert (refused.returncode, os.listdir()) == (2, [])  # noqa: PTH208
    assert "qfleet export ../maze --onnx maze.onnx --trust-code" in refused.stderr
    assert "action_mask  bool[n, 4]" in qfleet(*refused.stderr.splitlines()[1].split()[1:]).stdout
    deploy = [sys.executable, "../examples/deploy.py", "maze.onnx"]
    assert subprocess.check_output(deploy, text=True) == "Out after 15 steps.\n"
    played = qfleet("play", "../maze", "--video", "maze.gif", "--trust-code")
    assert played.stdout == "Episode 1 returned -15.\nWrote maze.gif.\n"

    Path("../examples").rename("moved")
    moved = ["--env=moved/maze.py:make", "--torso=moved/own_torso.py:Residual"]
    assert json.loads(qfleet("eval", "../maze", "--json", *moved).stdout)["return_mean"] == -15


def test_the_notebook_shows_progress_in_one_place_and_a_plot(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = NotebookClient(nbformat.read("examples/notebook.ipynb", 4), timeout=240).execute()
    _, training, plot, _, last = (c.outputs for c in notebook.cells if c.cell_type == "code")
    shown = [each["data"]["text/plain"] for each in training if "data" in each]
    [panel] = [text for text in shown if "steps/s" in text]
    assert "stopped" in panel
    assert "stopped by the callback" in shown[-1]
    assert "image/png" in plot[0]["data"]
    assert last[0]["data"]["text/plain"] == "(array([1, 1, 1, 1, 1, 1, 1]), -7.0)"


def test_the_custom_loss_is_short_and_solves_cartpole_and_report_compares_it():
    assert len(Path("examples/custom_loss.py").read_text().splitlines()) <= 30
    own = ["--set=algorithm.loss=examples/custom_loss.py:dqn_reg", "--set=runtime=inline"]
    assert qfleet("train", "CartPole-v1", "--score=150", "--steps=60k", *own).returncode == 0
    [run] = Path("runs").iterdir()
    assert summary(run)["reason"] == "reached a score of 150"
    assert abs(summary(run)["plugin_metrics"]["td_error"]) < 10
    printed = qfleet("report", run, "--csv", "table.csv", "--plot", "curves.png").stdout
    assert ("One seed gives no interval" in printed, Path("curves.png").exists()) == (True, True)
    assert str(summary(run)["last_eval_return_mean"]) in Path("table.csv").read_text()


def example(name):
    command = [sys.executable, f"examples/{name}.py", "3k"]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"HOME": str(Path.cwd())}
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_tune_sweep_runs_a_trial_for_each_setting():
    printed = example("sweep")
    assert ("algorithm.n_step=1" in printed, "algorithm.n_step=5" in printed) == (True, True)
    assert "The best: {'algorithm.n_step'" in printed


def test_mlflow_gets_the_figures():
    example("log_to_mlflow")
    with closing(sqlite3.connect("mlflow.db")) as store:
        [steps] = store.execute("select max(value) from metrics where key = 'env_steps'").fetchone()
    assert steps == 3000


def test_weights_and_biases_gets_the_figures_offline():
    assert "Logged: 3000 steps" in example("log_to_wandb")
    [log] = Path("wandb").glob("offline-run-*/*.wandb")
    assert b"last_eval_return_mean" in log.read_bytes()
