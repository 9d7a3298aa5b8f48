"""What the drills share: following a run by its summary, and timing a recovery."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def until[T](condition: Callable[[], T], seconds: float = 400) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Nothing came in {seconds} s.")
        time.sleep(0.1)
    return result


class Followed:
    def __init__(self, run: Path) -> None:
        self.run = run

    @property
    def summary(self) -> dict[str, Any]:
        file = self.run / "summary.json"
        return json.loads(file.read_text()) if file.exists() else {}

    def role(self, name: str) -> dict[str, Any]:
        return next((each for each in self.summary["roles"] if each["role"] == name), {})

    def recovery_seconds(
        self, fault: Callable[[], object], replaced: Callable[[], object]
    ) -> float:
        """From the fault until a summary shows new steps and updates. Summaries come every 2 s."""
        start = time.monotonic()
        fault()
        until(replaced)
        then = self.summary
        until(lambda: all(self.summary[key] > then[key] for key in ("env_steps", "updates")))
        return time.monotonic() - start


def run_drills(description: str, *drills: Callable[[Path], None]) -> None:
    """Those that the command line names, each with a folder that does not exist yet."""
    named = {drill.__name__: drill for drill in drills}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="+", choices=named)
    for name in parser.parse_args().names:
        with tempfile.TemporaryDirectory() as folder:
            named[name](Path(folder, "run"))
