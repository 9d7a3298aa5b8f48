"""What this process may use of the machine."""

import math
import os
from dataclasses import dataclass

import psutil

from qfleet.core import linux


@dataclass(frozen=True)
class Hardware:
    cores: int
    memory_bytes: int

    @classmethod
    def detect(cls) -> "Hardware":
        cores = min([os.cpu_count() or 1, *linux.cpu_limits()])
        memory = min([psutil.virtual_memory().total, *linux.memory_limits_bytes()])
        return cls(max(math.floor(cores), 1), memory)
