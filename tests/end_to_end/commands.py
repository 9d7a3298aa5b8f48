"""Runs `qfleet` as a user would."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from qfleet.core.processes import descendants, is_alive
from tests.machine import wait_until

QFLEET = [sys.executable, "-m", "qfleet"]


def qfleet(*arguments):
    """Less what Ray says the first time that it starts on a machine."""
    done = subprocess.run([*QFLEET, *map(str, arguments)], capture_output=True, text=True)
    done.stderr = re.sub(r".*Generated new authentication token.*\n", "", done.stderr)
    return done


def summary(run="run"):
    file = Path(run, "summary.json")
    return json.loads(file.read_text()) if file.exists() else {}


def lines(name, run="run"):
    return [json.loads(line) for line in Path(run, name).read_text().splitlines()]


def pid_of(role):
    return next(each["pid"] for each in summary()["roles"] if each["role"] == role)


def descendants_with(process, argument):
    found = []
    for each in descendants(psutil.Process(process.pid)):
        with suppress(psutil.NoSuchProcess):
            found += [each] * (argument in each.cmdline())
    return found


@contextmanager
def learning(*arguments, target="CartPole-v1", run="run"):
    """A command that is learning, and a way to list what is left of it."""
    command = [*QFLEET, "train", target, "--time", "4m", "--run-dir", run, *arguments]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **output) as process:
        family = []
        try:
            wait_until(lambda: summary(run).get("updates") and summary(run)["state"] == "running")
            family += psutil.Process(process.pid).children(recursive=True)
            yield process, lambda: list(filter(is_alive, family))
        finally:
            process.kill()
            for member in filter(is_alive, family):
                member.kill()
