import os
import threading

import pytest

from qfleet.core.board.embedded import EmbeddedBoard
from qfleet.core.board.messages import Weights
from qfleet.core.board.node_cache import NodeCache
from qfleet.core.errors import RunFailedError


class CountingBoard(EmbeddedBoard):
    def __init__(self):
        super().__init__()
        self.fetches = 0
        self.fetching, self.may_answer = threading.Event(), threading.Event()

    def publish(self, version):
        self.publish_weights(Weights(version, 0, 0, False, b"v%d" % version))

    def weights(self):
        self.fetches += 1
        self.fetching.set()
        assert self.may_answer.wait(30)
        return super().weights()


def test_a_machine_fetches_each_version_once_however_many_actors_it_has(tmp_path):
    board = CountingBoard()
    board.may_answer.set()
    actors = [NodeCache(board, tmp_path) for _ in range(5)]
    assert [actor.poll(0) for actor in actors] == [None] * 5
    for version in (1, 2):
        board.publish(version)
        assert [actor.poll(version) for actor in actors] == [b"v%d" % version] * 5
        assert [actor.poll(version) for actor in actors] == [None] * 5
    assert board.fetches == 2


def test_an_actor_does_not_wait_for_a_neighbours_fetch(tmp_path):
    board = CountingBoard()
    board.publish(1)
    slow, other = NodeCache(board, tmp_path), NodeCache(board, tmp_path)
    thread = threading.Thread(target=slow.poll, args=(1,))
    thread.start()
    assert board.fetching.wait(30)
    assert other.poll(1) is None
    board.may_answer.set()
    thread.join()
    assert (other.poll(1), board.fetches) == (b"v1", 1)


def test_weights_are_not_read_from_another_users_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + 1)
    with pytest.raises(RunFailedError, match="belongs to another user"):
        NodeCache(EmbeddedBoard(), tmp_path)
