"""Figures, which need the extra that has Matplotlib."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from qfleet.core.errors import needing_extra
from qfleet.run_files import check_suffix, output_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def check_plot(file: Path) -> None:
    """Before the work that it is to show."""
    check_suffix(file, PLOT_SUFFIXES)
    new_figure()


def new_figure() -> Figure:
    """Not through pyplot, so it needs no display and leaves the caller's figures alone."""
    with needing_extra("plot", "A plot"):
        from matplotlib.figure import Figure

    class Shown(Figure):
        def _repr_png_(self) -> bytes:
            self.savefig(png := io.BytesIO(), format="png")
            return png.getvalue()

    return Shown((10, 4), layout="constrained")


def save_figure(figure: Figure, file: Path) -> None:
    with output_file(file, PLOT_SUFFIXES) as partial:
        figure.savefig(partial)
