"""The learner's figures: they stay on the device until a report wants them."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from qfleet.core.plugins import as_figures
from qfleet.learner.transfers import Download

_VITAL = ("loss", "gradient_norm")


class Figures:
    def __init__(self) -> None:
        self.latest: Mapping[str, Tensor] = {}
        self._on_its_way: tuple[list[str], Download] | None = None
        self._arrived: dict[str, float] = {}

    def read(self, value_unit: float) -> dict[str, float]:
        """From a GPU that is busy, those of an earlier update."""
        self._take(wait=False)
        if not self._on_its_way:
            self._send()
            self._take(wait=False)
        metrics = dict(self._arrived)
        vital = {name: metrics.pop(name) for name in _VITAL if name in metrics}
        if "q_mean" in metrics:
            metrics["q_mean"] *= value_unit
        return vital | as_figures(metrics, known=("q_mean", "clipped_share"))

    def check(self) -> None:
        """Waits for the latest."""
        self._send()
        self._take(wait=True)

    def _send(self) -> None:
        if self.latest:
            device = self.latest["loss"].device
            values = [each.to(device, torch.float32) for each in self.latest.values()]
            self._on_its_way = list(self.latest), Download(torch.stack(values))

    def _take(self, *, wait: bool) -> None:
        if self._on_its_way and (wait or self._on_its_way[1].has_arrived):
            (names, download), self._on_its_way = self._on_its_way, None
            self._arrived = dict(zip(names, download.result().tolist(), strict=True))
            vital = {name: self._arrived[name] for name in _VITAL}
            if not all(map(math.isfinite, vital.values())):
                raise FloatingPointError(
                    f"Learning diverged: {vital}. "
                    "Lower learner.learning_rate, or scale the rewards down."
                )
