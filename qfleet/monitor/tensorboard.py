"""Writes a run's metrics as TensorBoard events."""

from importlib.util import find_spec
from pathlib import Path

from qfleet.core.errors import BadInputError
from qfleet.summary import Summary

_FLUSH_SECONDS = 5


def check_installed() -> None:
    if not find_spec("tensorboard"):
        raise BadInputError(
            "monitor.tensorboard needs TensorBoard, which is an extra.\n"
            'In qfleet\'s clone, run: pip install ".[tensorboard]"'
        )


class EventLog:
    """A scalar for each figure that exists, by agent steps."""

    def __init__(self, directory: Path) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._writer = SummaryWriter(str(directory.absolute()), flush_secs=_FLUSH_SECONDS)

    def write(self, summary: Summary) -> None:
        for name, value in summary.metrics().items():
            if isinstance(value, int | float):
                self._writer.add_scalar(name, value, summary.env_steps)

    def close(self) -> None:
        self._writer.close()
