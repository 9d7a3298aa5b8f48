"""Distributed deep Q-learning.

run = qfleet.train("CartPole-v1", score=475)
action = qfleet.load(run.directory).act(observation)
"""

from typing import TYPE_CHECKING, Any

from qfleet.core.errors import BadInputError, RunFailedError

if TYPE_CHECKING:
    from qfleet.api import Policy, Run, evaluate, load, resume, train

__all__ = [
    "BadInputError",
    "Policy",
    "Run",
    "RunFailedError",
    "evaluate",
    "load",
    "resume",
    "train",
]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that shards and `qfleet --help` do without PyTorch."""
    if name in __all__:
        from qfleet import api

        return getattr(api, name)
    raise AttributeError(f"module 'qfleet' has no attribute {name!r}")
