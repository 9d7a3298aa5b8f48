"""Writes a run's metrics as TensorBoard events."""

from pathlib import Path

from qfleet.core.errors import needing_extra
from qfleet.summary import Summary

_FLUSH_SECONDS = 5


def check_installed() -> None:
    with needing_extra("tensorboard", "monitor.tensorboard"):
        import tensorboard  # noqa: F401


class EventLog:
    """A scalar for each figure that exists, by agent steps."""

    def __init__(self, directory: Path) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._writer = SummaryWriter(str(directory.absolute()), flush_secs=_FLUSH_SECONDS)

    def write(self, summary: Summary) -> None:
        for name, value in summary.numbers().items():
            self._writer.add_scalar(name, value, summary.env_steps)

    def close(self) -> None:
        self._writer.close()
