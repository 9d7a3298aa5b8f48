"""Logged data, checked and in the form that shards take."""

import os
from pathlib import Path

from qfleet.core.errors import BadInputError
from qfleet.datasets.earlier_run import EarlierRun
from qfleet.datasets.minari_set import METADATA, MinariSet
from qfleet.datasets.npz_file import NpzFile
from qfleet.datasets.source import Source
from qfleet.run_files import CHECKPOINTS, expanded


def locate(name: str) -> Path:
    path = expanded(Path(name)).absolute()
    by_id = expanded(Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets"))) / name
    folders = () if path.is_file() else (path, path / "data", by_id.absolute() / "data")
    return next((folder for folder in folders if (folder / METADATA).is_file()), path)


def open_source(name: str) -> Source:
    """It reads only as much as says how large the data is, and what its spaces are."""
    if (path := locate(name)).is_file():
        return NpzFile(path)
    if (path / CHECKPOINTS).is_dir():
        return EarlierRun(path)
    if (path / METADATA).is_file():
        return MinariSet(path)
    raise BadInputError(
        f"There is no data set at {name}.\nGive an .npz file, a run with a checkpoint, or the "
        "folder or id of a Minari data set that is on this machine."
    )
