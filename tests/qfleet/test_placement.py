from collections import Counter

import pytest

from qfleet.config.hardware import Hardware, Node
from qfleet.config.placement import choose_node
from qfleet.config.resolve import resolve
from qfleet.core.errors import BadInputError

GPU, LARGE, SMALL = NODES = (
    Node("gpu", "", 4, 1, 2**35),
    Node("large", "", 16, 0, 2**36),
    Node("small", "", 8, 0, 2**35),
)


def cluster(*nodes):
    return Hardware(sum(n.cores for n in nodes), sum(n.memory_bytes for n in nodes), nodes, True)


def place(names, nodes=NODES):
    placed = {}
    for name in names:
        placed[name] = choose_node(name, nodes, placed).id
    return placed


def test_the_learner_gets_the_gpu_shards_spread_and_actors_fill_the_rest():
    shards, actors = [f"shard {i}" for i in range(3)], [f"actor {i}" for i in range(23)]
    placed = place(["learner 0", *shards, *actors])
    assert placed["learner 0"] == "gpu"
    assert {placed[name] for name in shards} == {"gpu", "large", "small"}
    assert Counter(placed[name] for name in actors) == {"gpu": 1, "large": 15, "small": 7}


def test_a_role_that_starts_again_leaves_its_node_if_there_is_another():
    assert choose_node("learner 0", [LARGE, SMALL], {"learner 0": "large"}) == SMALL
    assert choose_node("learner 0", [GPU], {"learner 0": "gpu"}) == GPU


def test_a_bare_command_sizes_itself_from_the_cluster():
    settings = resolve("pong", {}, cluster(*NODES)).settings
    assert (settings.learner.device, settings.learner.precision) == ("cuda", "bf16")
    assert (settings.fleet.actors, settings.fleet.shards) == (26, 2)
    learner = resolve(
        "pong", {}, cluster(*[Node(str(i), "", 2, 0, 2**33) for i in range(20)])
    ).settings.learner
    assert (learner.device, learner.slices * learner.threads) == ("cpu", 2)


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({"learner.device": "cuda"}, "has a free GPU"),
        ({"fleet.actors": 4000}, "GiB of memory"),
        ({"replay.capacity": "1B", "fleet.shards": 1}, "raise --shards"),
        ({"runtime": "inline"}, "one process"),
    ],
)
def test_what_a_cluster_cannot_give_is_explained(choices, words):
    with pytest.raises(BadInputError, match=words):
        resolve("CartPole-v1", choices, cluster(LARGE, SMALL))
