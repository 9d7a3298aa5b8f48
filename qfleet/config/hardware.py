"""What a run may use: of this machine, or of a cluster."""

import math
import os
from dataclasses import dataclass

import psutil

from qfleet.core import linux


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    cores: int
    gpus: int  # that are free
    memory_bytes: int


@dataclass(frozen=True)
class Hardware:
    cores: int
    memory_bytes: int
    nodes: tuple[Node, ...] = ()  # of a cluster, whose totals the figures above then are
    learner_has_bf16: bool = False  # on a cluster: on the device that the learner would get

    @classmethod
    def detect(cls) -> Hardware:
        cores = min([os.cpu_count() or 1, *linux.cpu_limits()])
        memory = min([psutil.virtual_memory().total, *linux.memory_limits_bytes()])
        return cls(max(math.floor(cores), 1), memory)

    def replay_bytes(self, shards: int) -> int:
        """Shards fill alike, each on one node, which may be the smallest."""
        sizes = [node.memory_bytes for node in self.nodes] or [self.memory_bytes]
        return min(sizes) * min(shards, len(sizes))
