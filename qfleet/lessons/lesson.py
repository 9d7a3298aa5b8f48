"""What an experiment gives: a table, and curves."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qfleet.core.units import spell_number
from qfleet.plots import new_figure, save_figure
from qfleet.status import aligned


@dataclass(frozen=True)
class Lesson:
    method: str  # how it was run
    rows: list[dict[str, Any]]
    axes: tuple[str, str]  # x and y
    curves: dict[str, tuple[ArrayLike, ArrayLike]]
    logarithmic: bool = False

    def as_text(self) -> str:
        cells = [
            [each if isinstance(each, str) else spell_number(each) for each in row.values()]
            for row in self.rows
        ]
        header = [name.replace("_", " ") for name in self.rows[0]]
        return f"{aligned([header, *cells])}\n\n{self.method}"

    def as_json(self) -> str:
        curves = {
            name: dict(zip("xy", np.array(pair).tolist(), strict=True))
            for name, pair in self.curves.items()
        }
        whole = {"method": self.method, "rows": self.rows, "axes": self.axes, "curves": curves}
        return json.dumps(whole, allow_nan=False)

    def plot(self, file: Path) -> None:
        figure = new_figure()
        figure.set_size_inches(6, 3.4)
        axes = figure.subplots()
        for name, (x, y) in self.curves.items():
            axes.plot(x, y, label=name, linewidth=1.2)
        axes.set(
            xlabel=self.axes[0], ylabel=self.axes[1], yscale="log" if self.logarithmic else "linear"
        )
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
        save_figure(figure, file)
