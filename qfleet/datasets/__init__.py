"""Logged data, checked and in the form that shards take."""

import os
from pathlib import Path

from qfleet.core.errors import BadInputError
from qfleet.datasets.earlier_run import EarlierRun
from qfleet.datasets.minari_set import METADATA, MinariSet
from qfleet.datasets.npz_file import NpzFile
from qfleet.datasets.source import Source
from qfleet.run_files import CHECKPOINTS, expanded


def open_source(name: str) -> Source:
    """It reads only as much as says how large the data is, and what its spaces are."""
    path = expanded(Path(name)).absolute()
    if path.is_file():
        return NpzFile(path)
    if (path / CHECKPOINTS).is_dir():
        return EarlierRun(path)
    by_id = expanded(Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets"))) / name
    for folder in (path, path / "data", by_id.absolute() / "data"):
        if (folder / METADATA).is_file():
            return MinariSet(folder)
    raise BadInputError(
        f"There is no data set at {name}.\nGive an .npz file, a run with a checkpoint, or the "
        "folder or id of a Minari data set that is on this machine."
    )
