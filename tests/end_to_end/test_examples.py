"""The examples, run as the docs say."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.end_to_end.commands import qfleet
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
    shown = [each["data"]["text/plain"] for each in training]
    [panel] = [text for text in shown if "steps/s" in text]
    assert "stopped" in panel
    assert "stopped by the callback" in shown[-1]
    assert "image/png" in plot[0]["data"]
    assert last[0]["data"]["text/plain"] == "(array([1, 1, 1, 1, 1, 1, 1]), -7.0)"
