"""One shard on one core, with real Atari chunks and priorities, from 10⁴ to 10⁷ transitions."""

import argparse
import itertools
from contextlib import closing

import numpy as np

from benchmarks.ceiling import seconds_each
from qfleet.actors.chunk_writer import ChunkWriter
from qfleet.config.resolve import Job, resolve
from qfleet.core.experience import Chunk
from qfleet.core.frames import FrameCodec
from qfleet.replay_service.client import ReplayClient, ReplayInserter
from qfleet.replay_service.links import DirectLink
from qfleet.replay_service.shard import Shard

SIZES = [10**4, 10**5, 10**6, 10**7]
ENVS, CHUNK_STEPS, BATCHES, BATCH_SIZE = 16, 64, 16, 128


def random_play(job: Job, count: int) -> list[Chunk]:
    spaces, rng, chunks = job.task.spaces, np.random.default_rng(0), []
    with closing(job.task.open(range(ENVS))) as envs:
        first = envs.reset(np.arange(ENVS))
        writer = ChunkWriter(spaces, first, CHUNK_STEPS, job.settings.algorithm.n_step)
        while len(chunks) < count:
            envs.send(actions := rng.integers(spaces.actions.count, size=ENVS))
            outcome = envs.receive()
            writer.append(actions, actions >= 0, outcome.reward, outcome)
            if writer.full:
                chunks.append(writer.cut())
    return chunks


def rates(job: Job, chunks: list[Chunk], size: int) -> list[float]:
    """Once it is full. Each insert has its own copy of the bytes, as one from an actor does."""
    spaces, rng = job.task.spaces, np.random.default_rng(0)
    shard = Shard(0, size, 0.5, spaces, job.settings.algorithm, rng)
    shard.open()
    links, codec, turns = [DirectLink(shard)], FrameCodec(spaces), itertools.cycle(chunks)
    inserter, client = ReplayInserter(links, 0, 0), ReplayClient(links, spaces.stack, 0.4, rng)
    fetched = []

    def insert() -> None:
        chunk = next(turns)
        copies = np.array([bytes(memoryview(block)) for block in chunk.blocks], object)
        inserter.insert(Chunk(chunk.steps, copies))

    def sample() -> None:
        keys = np.concatenate([np.empty(0, np.int64), *(each.keys for each in fetched)])
        fetched[:] = client.sample(BATCHES, BATCH_SIZE, (keys, rng.random(len(keys)))).result()

    def sample_and_unpack() -> None:
        sample()
        for each in fetched:
            codec.unpack(each.frames, each.frame_ids)

    for _ in range(size // (ENVS * CHUNK_STEPS) + 2):
        insert()
    return [
        1 / seconds_each(insert, ENVS * CHUNK_STEPS, 1),
        1 / seconds_each(sample, BATCHES * BATCH_SIZE, 1),
        1 / seconds_each(sample_and_unpack, BATCHES * BATCH_SIZE, 1),
    ]


def main(game: str = "ms_pacman") -> None:
    job = resolve(game, {})
    chunks = random_play(job, 8)
    print(f"{'A second, at':>14}{'inserts':>12}{'samples':>12}{'unpacked':>12}")
    for size in SIZES:
        print(f"{size:14,}", *(f"{rate:11,.0f}" for rate in rates(job, chunks, size)), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("game", nargs="?", default="ms_pacman")
    main(parser.parse_args().game)
