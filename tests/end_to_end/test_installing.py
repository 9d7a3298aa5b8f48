"""The package as users get it, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.end_to_end.commands import summary
from tests.machine import ROOT, need_program

SOURCES = ["qfleet", "core", "actors", "replay_service", "learner", "pyproject.toml", "README.md"]


def run(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


def files_in(folder):
    return {file.relative_to(folder) for file in folder.rglob("*")}


def wheel(source):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", source)  # by an sdist
    [built] = Path("dist").glob("*.whl")
    return built


def git_url(source):
    need_program("git")
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run(*git, *command)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize(("package", "runtime"), [(wheel, "ray"), (git_url, "inline")])
def test_an_installed_copy_is_one_package_and_learns_cartpole(tmp_path, package, runtime):
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    for name in SOURCES:
        if (ROOT / name).is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=ignore)
        else:
            shutil.copy(ROOT / name, source)
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, package(source))
    shutil.rmtree(source)

    assert {p.name for p in site.iterdir() if p.suffix != ".dist-info"} == {"bin", "qfleet"}
    static = Path("qfleet/monitor/static")
    assert files_in(site / static) == files_in(ROOT / static)
    installed = {"env": os.environ | {"PYTHONPATH": str(site)}}
    where = "import qfleet.replay_service.shard as shard; print(shard.__file__)"
    assert run(sys.executable, "-c", where, **installed).startswith(str(site))
    options = ["--score=100", "--run-dir=run", f"--set=runtime={runtime}"]
    run(site / "bin/qfleet", "train", "CartPole-v1", *options, **installed)
    assert summary()["reason"] == "reached a score of 100"
    scores = json.loads(run(site / "bin/qfleet", "eval", "run", "--json", **installed))
    assert scores["return_mean"] > 60  # random play gets 22
