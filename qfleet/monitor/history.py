"""Follows a `metrics.jsonl` of any length, reading each line once, in bounded memory."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from qfleet.monitor.curves import FIGURES, MOST_POINTS, PLUGIN, Curve, thin

_BLOCK_BYTES = 8 * 2**20  # a longer line is passed over
_MOST_CURVES = 100
_LINE = msgspec.json.Decoder(
    msgspec.defstruct(
        "Line",
        [
            ("env_steps", float),
            ("seconds", float),
            *((f, float | None, None) for f in FIGURES),
            ("plugin_metrics", dict[str, float] | None, None),
        ],
        gc=False,
    )
)


class History:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._lock = threading.Lock()
        self._forget()

    def curves(self, most_points: int) -> dict[str, Curve]:
        with self._lock:
            with suppress(FileNotFoundError):
                self._catch_up()
            return {name: Curve.of(thin(own, most_points)) for name, own in self._points.items()}

    def _forget(self) -> None:
        self._offset = self._lines = 0
        self._last_read = b""
        self._points = {name: np.empty((0, 4)) for name in FIGURES}

    def _catch_up(self) -> None:
        with self._file.open("rb") as file:
            file.seek(self._offset - len(self._last_read))
            if file.read(len(self._last_read)) != self._last_read:  # it is another run's file now
                self._forget()
                file.seek(0)
            while block := file.read(_BLOCK_BYTES):
                whole = block.rfind(b"\n") + 1
                if not whole and len(block) < _BLOCK_BYTES and not _parse(block):
                    return  # the rest of this line is yet to be written
                block = block[:whole] if whole else block
                self._take(_parse(block))
                self._offset, self._last_read = self._offset + len(block), block[-1024:]
                file.seek(self._offset)

    def _take(self, lines: list[Any]) -> None:
        if not lines:
            return
        table = np.array(
            [msgspec.structs.astuple(line)[:-1] for line in lines], float
        )  # None is NaN
        where = np.column_stack([self._lines + np.arange(len(lines)), table[:, :2]])
        self._lines += len(lines)
        columns = dict(zip(FIGURES, table[:, 2:].T, strict=True))
        for name in sorted({name for line in lines for name in line.plugin_metrics or ()})[
            :_MOST_CURVES
        ]:
            if PLUGIN + name in self._points or len(self._points) < _MOST_CURVES:
                own = [(line.plugin_metrics or {}).get(name) for line in lines]
                columns[PLUGIN + name] = np.array(own, float)
                self._points.setdefault(PLUGIN + name, np.empty((0, 4)))
        for name, values in columns.items():
            known = np.column_stack([where, values])[np.isfinite(values)]
            points = np.concatenate([self._points[name], known])
            self._points[name] = thin(points, MOST_POINTS)


def _parse(block: bytes) -> list[Any]:
    """A line that a crash tore costs only itself."""
    with suppress(ValueError, RecursionError):
        return _LINE.decode_lines(block)
    lines = []
    for line in block.splitlines():
        with suppress(ValueError, RecursionError):
            lines.append(_LINE.decode(line))
    return lines
