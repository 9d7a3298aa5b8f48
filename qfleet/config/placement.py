"""Which node of a cluster a role goes to."""

from collections import Counter
from collections.abc import Mapping, Sequence

from qfleet.config.hardware import Node

_CORES = {"learner": 2.0, "actor": 1.0, "shard": 0.5, "evaluator": 0.25}  # roughly what each uses


def learners_node(nodes: Sequence[Node]) -> Node:
    return max(nodes, key=lambda node: (node.gpus > 0, node.cores))


def choose_node(name: str, nodes: Sequence[Node], placed: Mapping[str, str]) -> Node:
    """`placed` has the node of each role so far. Shards spread out, and actors fill the rest.

    A role that starts again moves if it can: its node may be gone without anyone knowing yet.
    """
    role = name.split()[0]
    nodes = [node for node in nodes if node.id != placed.get(name)] or nodes
    if role == "learner":
        return learners_node(nodes)
    others = [(other.split()[0], node) for other, node in placed.items() if other != name]
    shards = Counter(node for kind, node in others if kind == role == "shard")
    load = dict.fromkeys(placed.values(), 0.0)
    for kind, node_id in others:
        load[node_id] += _CORES[kind]
    return min(nodes, key=lambda n: (shards[n.id], (load.get(n.id, 0) + _CORES[role]) / n.cores))
