"""What a result came from, command by command: versions, code, settings, hardware and seed."""

import hashlib
import inspect
import json
import platform
import sys
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qfleet.config.choices import flatten
from qfleet.core import factories
from qfleet.core.settings import Settings

if TYPE_CHECKING:
    from qfleet.config.resolve import Job

_PACKAGES = ("qfleet", "torch", "numpy", "gymnasium", "ale-py", "ray")
_FINGERPRINT_DIGITS = 12


def provenance(job: Job) -> dict[str, Any]:
    """Of one command. It names no user and no host."""
    import torch  # a report needs `fingerprint`, and neither PyTorch nor Gymnasium

    from qfleet.actors.gym_task import GymTask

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
        "settings_sha256": _fingerprints(settings),
        "planned": sorted(job.planned),
        "system": f"{sys.platform} {platform.machine()}",
        "processor": torch.cpu.get_capabilities().get("cpu_name"),
        "gpu": torch.cuda.get_device_name(settings.learner.device) if on_own_gpu else None,
        "cores": hardware.cores,
        "memory_bytes": hardware.memory_bytes,
        "nodes": len(hardware.nodes) or 1,
    }


def fingerprint(value: Any) -> str:
    """The same for equal values, however they are spelled."""
    text = json.dumps(_by_value(value), sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:_FINGERPRINT_DIGITS]


def _by_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _by_value(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_by_value, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _fingerprints(settings: Settings) -> dict[str, str]:
    """Code that has only moved keeps its fingerprint."""
    values = flatten(settings.model_dump(exclude={"checkpoint", "monitor"}))
    values |= {key: factories.identity(values[key]) for key in ("env.id", *settings.factories)}
    return {key: fingerprint(value) for key, value in values.items()}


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
