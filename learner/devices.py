"""Which device the learner runs on, and at what precision."""

import re

import psutil
import torch

from qfleet.core.errors import BadInputError


def choose_device(name: str) -> str:
    """`auto` becomes `cuda` or `cpu`. Any other name is checked against this machine."""
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        return "cuda" if gpus else "cpu"
    if not re.fullmatch(r"cpu|mps|cuda(:\d{1,2})?", name):
        raise BadInputError(f"There is no device {name!r}. Use auto, cpu, cuda, cuda:N or mps.")
    if name.startswith("cuda") and (torch.device(name).index or 0) >= gpus:
        cause = f"PyTorch finds {gpus} CUDA GPUs here"
        if not torch.backends.cuda.is_built():
            cause = f"PyTorch {torch.__version__} is built without CUDA, so it finds no GPU"
        raise BadInputError(f"Cannot use {name}: {cause}.\nUse --device auto or --device cpu.")
    if name == "mps" and not torch.backends.mps.is_available():
        raise BadInputError("Cannot use mps: PyTorch finds no Apple GPU.\nUse --device cpu.")
    return name


def has_fast_bf16(device: str) -> bool:
    """Without hardware for it, bf16 is far slower than fp32."""
    if device.startswith("cuda"):
        return torch.cuda.get_device_capability(device)[0] >= 8
    capabilities = torch.cpu.get_capabilities()
    return device == "cpu" and any(map(capabilities.get, ("avx512_bf16", "amx_bf16", "bf16")))


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return psutil.virtual_memory().available
