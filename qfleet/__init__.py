"""Distributed deep Q-learning.

run = qfleet.train("CartPole-v1", score=475)
action = qfleet.load(run.directory).act(observation)
"""

import importlib
from typing import TYPE_CHECKING, Any

from qfleet.core.environ import environment_kept
from qfleet.core.errors import BadInputError, RunFailedError

if TYPE_CHECKING:
    from qfleet import plugins as plugins
    from qfleet import textbook as textbook
    from qfleet.api import resume, train
    from qfleet.core.policy import Policy
    from qfleet.launch import Run
    from qfleet.reports import Report, report
    from qfleet.results.exporting import export
    from qfleet.results.history import History, history
    from qfleet.results.loading import load
    from qfleet.results.playing import play
    from qfleet.results.scoring import Scores, evaluate
    from qfleet.summary import Summary

__all__ = [
    "BadInputError",
    "History",
    "Policy",
    "Report",
    "Run",
    "RunFailedError",
    "Scores",
    "Summary",
    "evaluate",
    "export",
    "history",
    "load",
    "play",
    "report",
    "resume",
    "train",
]

_HOMES = {
    "api": ("resume", "train"),
    "core.policy": ("Policy",),
    "launch": ("Run",),
    "reports": ("Report", "report"),
    "results.exporting": ("export",),
    "results.history": ("History", "history"),
    "results.loading": ("load",),
    "results.playing": ("play",),
    "results.scoring": ("Scores", "evaluate"),
    "summary": ("Summary",),
}


def __getattr__(name: str) -> Any:
    """Each name loads on first use, so that shards and `qfleet --help` do without PyTorch."""
    if name in ("plugins", "textbook"):
        return importlib.import_module(f"qfleet.{name}")
    for module, names in _HOMES.items():
        if name in names:
            with environment_kept():
                return getattr(importlib.import_module(f"qfleet.{module}"), name)
    raise AttributeError(f"module 'qfleet' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
