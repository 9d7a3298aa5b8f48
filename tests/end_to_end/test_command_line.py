import json
import os
import pty
import shlex
import socket
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
import torch

from qfleet import cli
from tests.end_to_end.commands import QFLEET, lines, qfleet, summary
from tests.monitor.served import write_run

QUICK = ["--steps", "3e3", "--set", "runtime=inline", "--run-dir", "run"]


@pytest.fixture
def refusal(monkeypatch, capsys):
    """Runs a command that must be refused, and gives its message."""

    def run(line):
        monkeypatch.setattr(sys, "argv", ["qfleet", *shlex.split(line)])
        monkeypatch.setattr(sys, "path", list(sys.path))
        monkeypatch.setattr("qfleet.launch._start", lambda *_: pytest.fail("a runtime started"))
        before = {file: file.is_file() and file.read_bytes() for file in Path().rglob("*")}
        with pytest.raises(SystemExit) as caught:
            cli.main()
        message = capsys.readouterr().err
        assert caught.value.code == 2
        assert len(message.splitlines()) <= 4
        assert {file: file.is_file() and file.read_bytes() for file in Path().rglob("*")} == before
        return message

    return run


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train pnog", "Did you mean pong?"),
        ("train ALE/Brakeout-v5", "Did you mean ALE/Breakout-v5?"),
        ("train CartPol-v1", "Did you mean CartPole-v1?"),
        ("train PongNoFrameskip-v4", "Use pong"),
        ("train joust", "no environment"),
        ("train nowhere:Maze-v0", "Cannot import 'nowhere'"),
        ("train Pendulum-v1", "continuous actions"),
        ("train missing.toml", "No such file"),
        ("train CartPole-v1 --set replay.alfa=1", "Did you mean replay.alpha?"),
        ("train CartPole-v1 --set replay.warmup=2k --set replay.capacity=1k", "Lower the warm-up"),
        ("train CartPole-v1 --set replay.capacity=1e13", "Lower replay.capacity"),
        ("train CartPole-v1 --set network.torso=nature", "needs images"),
        ("train CartPole-v1 --set env.kwargs.colour=3", "colour"),
        ("train CartPole-v1 --set env.sticky_actions=0", "for Atari"),
        ("train pong --set env.kwargs.frameskip=1", "Atari games take"),
        ("train CartPole-v1 --actors 0", "fleet.actors"),
        ("train CartPole-v1 --time soon", "90s, 10m or 2h"),
        ("train CartPole-v1 --device tpu", "auto, cpu, cuda"),
        (f"train CartPole-v1 --device cuda:{torch.cuda.device_count()}", "--device cpu"),
        ("train CartPole-v1 --redis localhost", "redis://"),
        ("config pong --set algorithm.gamma=2", "less than or equal to 1"),
        ("eval nowhere", "not a run directory"),
        ("resume nowhere", "not a run directory"),
        ("stop nowhere", "not a run directory"),
        ("scale nowhere --actors many", "whole number"),
        ("train CartPole-v1 --resume", "needs --run-dir"),
        ("train CartPole-v1 --address ray://127.0.0.1:1", "ray job submit"),
        ("train CartPole-v1 --set checkpoint.mirror=nosuch://x", "Protocol not known"),
        ("status nowhere", "not a run directory"),
        ("monitor .", "there is no summary.json"),
        ("train CartPole-v1 --monitor here", "HOST:PORT"),
        ("train CartPole-v1 --monitor 127.0.0.1:70000", "up to 65535"),
        ("train CartPole-v1 --monitor 0.0.0.0:0", "QFLEET_MONITOR_TOKEN"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(refusal, line, words):
    assert words in refusal(line)


@pytest.mark.parametrize("command", ["train CartPole-v1 --redis", "status", "monitor"])
def test_an_unreachable_redis_is_refused(refusal, command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        message = refusal(f"{command} redis://:hunter2@127.0.0.1:{port}")
    assert f"127.0.0.1:{port}" in message
    assert "hunter2" not in message + refusal(f"{command} redis:/:hunter2@127.0.0.1:{port}")


def test_a_port_in_use_is_refused(refusal):
    write_run(Path("old"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "in use" in refusal(f"train CartPole-v1 --monitor 127.0.0.1:{port}")
        assert "in use" in refusal(f"monitor old --listen localhost:{port}")


def test_a_missing_extra_names_its_install_command(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    message = refusal("train CartPole-v1 --set monitor.tensorboard=true")
    assert 'pip install ".[tensorboard]"' in message


@pytest.mark.parametrize("name", ["config.toml", "policy.safetensors"])
def test_a_directory_with_a_runs_file_in_it_is_left_alone(refusal, name):
    Path("run").mkdir()
    Path("run", name).write_text("precious")
    assert "already holds a run" in refusal("train CartPole-v1 --run-dir run")
    assert "Choose another" in refusal(f"train CartPole-v1 --run-dir run/{name}")


def test_a_run_prints_plain_lines_and_leaves_its_files():
    done = qfleet("train", "cartpole-v1", *QUICK)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Stops    at 3,000 steps" in done.stdout
    assert "Monitor  http://127.0.0.1:" in done.stdout
    assert "\x1b" not in done.stdout
    printed = qfleet(
        "config", "CartPole-v1", "--set=limits.steps=3k", "--set=runtime=inline"
    ).stdout
    assert tomllib.loads(printed) == tomllib.loads(Path("run/config.toml").read_text())

    first, last = lines("metrics.jsonl")[0], summary()
    assert (first["state"], first["return_mean"], first["eval_return_mean"]) == (
        "starting",
        None,
        None,
    )
    assert (last["state"], last["env_steps"], last["monitor_url"]) == ("finished", 3000, None)
    assert {role["role"] for role in last["roles"]} == {"actor", "shard", "learner", "evaluator"}
    episodes = lines("evaluations.jsonl")
    assert [(e["env_steps"], e["updates"]) for e in episodes] == [(3000, last["updates"])] * 10
    assert last["eval_return_mean"] == pytest.approx(sum(e["return"] for e in episodes) / 10)

    scores = json.loads(qfleet("eval", "run", "--episodes", "4", "--json").stdout)
    assert scores["episodes"] == len(scores["returns"]) == 4
    assert scores["return_mean"] == pytest.approx(sum(scores["returns"]) / 4)


def test_a_terminal_gets_a_live_display():
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    command = [*QFLEET, "train", "CartPole-v1", *QUICK]
    with subprocess.Popen(command, stdout=terminal, env=environment):
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    assert b"\x1b[2K" in shown  # lines are redrawn in place
    assert b"100%" in shown


def test_code_that_a_run_names_is_imported_only_with_consent():
    Path("mine.py").write_text(
        "import gymnasium, pathlib\n"
        "pathlib.Path('imported').touch()\n"
        "gymnasium.register('Mine-v0', 'tests.envs:Counter')\n"
    )
    assert qfleet("train", "mine:Mine-v0", *QUICK).returncode == 0
    Path("imported").unlink()
    refused = qfleet("eval", "run")
    assert (refused.returncode, Path("imported").exists()) == (2, False)
    assert "qfleet eval run --trust-code" in refused.stderr
    assert "Mean return 15 over 30" in qfleet("eval", "run", "--trust-code").stdout
