"""What a result came from, beside its settings: versions, code, hardware and the seed."""

import hashlib
import inspect
import platform
import sys
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch

from qfleet.actors.gym_task import GymTask
from qfleet.config.resolve import Job
from qfleet.core import factories

_PACKAGES = ("qfleet", "torch", "numpy", "gymnasium", "ale-py", "ray")


def provenance(job: Job) -> dict[str, Any]:
    """Of one command. It names no user and no host."""
    settings, hardware = job.settings, job.hardware
    code = {key: factories.load(name) for key, name in settings.factories.items()}
    packages = list(_PACKAGES)
    if isinstance(job.task, GymTask):
        source = job.task.maker.source
        code |= {"env.id": source} if callable(source) else {}
        entry = getattr(source, "entry_point", source)
        module = entry if isinstance(entry, str) else getattr(entry, "__module__", "")
        packages.append(module.replace(":", ".").partition(".")[0])
    on_own_gpu = settings.learner.device.startswith("cuda") and not hardware.nodes
    return {
        "started_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": settings.seed,
        "versions": {"python": platform.python_version()} | _versions(packages),
        "source_sha256": {key: _digest(each) for key, each in code.items()},
        "system": f"{sys.platform} {platform.machine()}",
        "processor": torch.cpu.get_capabilities().get("cpu_name"),
        "gpu": torch.cuda.get_device_name(settings.learner.device) if on_own_gpu else None,
        "cores": hardware.cores,
        "memory_bytes": hardware.memory_bytes,
        "nodes": len(hardware.nodes) or 1,
    }


def _versions(packages: list[str]) -> dict[str, str]:
    versions = {}
    for package in filter(None, packages):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


def _digest(factory: factories.Factory) -> str | None:
    """Of the file that defines it, if one does."""
    with suppress(TypeError, OSError):
        return hashlib.sha256(Path(inspect.getfile(factory)).read_bytes()).hexdigest()
    return None
