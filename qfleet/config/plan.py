"""The one plan: sizes actors, shards, threads, vectors, chunks and fetches from the hardware."""

import math
import sys

from qfleet.actors.environments import Task
from qfleet.config.choices import Choices
from qfleet.config.hardware import Hardware
from qfleet.config.instances import Instances
from qfleet.config.placement import learners_node
from qfleet.core.settings import NetworkSettings, Settings
from qfleet.core.spaces import Spaces
from qfleet.learner.frame_cache import can_cache
from qfleet.learner.graphs import can_record

# Rough microseconds on one core. Only their ratios matter. They are fixed, so that one machine
# always gets one plan, and only a slow environment's own cost is measured.
_SAMPLE_COST = {
    "impala": 3000,
    "nature": 200,
    "smooth": 100,
    "small": 95,
    "grid": 25,
    "mlp": 6,
    "linear": 3,
}
_IMAGE_STEP_COST, _VECTOR_STEP_COST = 300, 30
_WEIGHTS_PER_COST = 8192  # of an MLP's square layer, which comes on top
_LEAST_SHARED_COST = 30  # below this an update is mostly Python, which threads do not speed up
_GPU_SPEEDUP, _GPU_UPDATE_COST = 100, 500  # the second is the host's, for any batch
_FETCH_COST = 200_000  # the work that one fetch should bring, beside a call's 2,000 or so

_MOST_THREADS = 8  # a minibatch does not split further with any gain
_ACTORS_PER_SHARD = 16
_MOST_ACTORS = 4096
_PICTURE_ENVS, _VECTOR_ENVS, WAITING_ENVS = 32, 8, 64  # in the whole fleet, while it is small
_LEAST_ENVS_PER_ACTOR = 8  # smaller batches waste inference
_CHUNK_STEPS, _LEAST_CHUNK_STEPS = 64, 8
_CHUNK_SECONDS = 2
_ROOMY_CHUNK_STEPS = 32  # vectors shrink before chunks get shorter than this
_MOST_BATCHES_PER_FETCH = 64
_INLINE_EVAL_STEPS = {True: 250_000, False: 10_000}  # by whether observations are images


def plan(
    settings: Settings, given: Choices, task: Task, hardware: Hardware, *, may_slice: bool
) -> Choices:
    """Choices for whatever is not `given`. The torso and the device must be settled."""
    image, inline, traits = task.spaces.has("image"), settings.runtime == "inline", task.traits
    on_cpu = settings.learner.device == "cpu"
    sample_cost = _sample_cost(settings.network, task.spaces)
    if not on_cpu:
        sample_cost = sample_cost / _GPU_SPEEDUP + _GPU_UPDATE_COST / settings.learner.batch_size
    learning = sample_cost * settings.replay.samples_per_insert
    acting = (_IMAGE_STEP_COST if image else _VECTOR_STEP_COST) + traits.cpu_seconds * 1e6
    most_envs = (settings.env.max_instances or sys.maxsize) - Instances(settings).first_of_actors

    # Each side gets its share of the cores, and the limiter idles whichever has too much.
    learner_cores = 1
    on_one_node = learners_node(hardware.nodes).cores if hardware.nodes else hardware.cores
    if on_cpu and (image or sample_cost >= _LEAST_SHARED_COST):
        share = 1.0 if inline or settings.is_offline else learning / (learning + acting)
        learner_cores = _clamp(round(hardware.cores * share), 1, min(on_one_node, _MOST_THREADS))
    actor_cores = hardware.cores - (0 if on_cpu else 2)
    actors = _clamp(round(learner_cores * acting / learning), 1, actor_cores)
    if hardware.nodes:  # a cluster is for environments that cost more than these guesses
        actors = _clamp(actor_cores - learner_cores * on_cpu, 1, _MOST_ACTORS)
    actors = given.get(
        "fleet.actors",
        1 if inline else _clamp(most_envs // given.get("fleet.envs_per_actor", 1), 1, actors),
    )
    crowded = not inline and learner_cores + actors > hardware.cores
    actors = max(actors, 1)  # with none, the rest is sized as for one
    sliced = crowded and learner_cores > 1 and "learner.threads" not in given and may_slice
    slices = given.get("learner.slices", 2 if sliced else 1)

    # A round of chunks stays small beside the warm-up, or the first update would come late and
    # the replay ratio would swing. Vectors shrink first, then chunks; then the warm-up grows.
    warmup = given.get("replay.warmup", min(settings.replay.warmup, settings.replay.capacity // 2))
    room = max(warmup // 4, 1)
    envs = min(_envs_per_actor(settings, task, actors, room), max(most_envs // actors, 1))
    envs = given.get("fleet.envs_per_actor", envs)
    chunk_steps = _clamp(room // (actors * envs), _LEAST_CHUNK_STEPS, _CHUNK_STEPS)
    seconds = traits.cpu_seconds * envs + traits.waiting_seconds
    if seconds:  # orders wait for a chunk's end
        chunk_steps = _clamp(_CHUNK_SECONDS / seconds, 1, chunk_steps)
    in_flight = actors * envs * given.get("fleet.chunk_steps", chunk_steps)

    batch_size = settings.learner.batch_size
    most_batches = min(
        room * settings.replay.samples_per_insert / batch_size, _MOST_BATCHES_PER_FETCH
    )
    planned: Choices = {
        "learner.slices": slices,
        "learner.threads": max(learner_cores // slices, 1),
        "learner.batches_per_fetch": _clamp(
            _FETCH_COST * learner_cores / (sample_cost * batch_size), 1, most_batches
        ),
        "fleet.actors": actors,
        "fleet.shards": math.ceil(actors / _ACTORS_PER_SHARD),
        "fleet.envs_per_actor": envs,
        "fleet.chunk_steps": chunk_steps,
        "replay.warmup": _clamp(max(warmup, 2 * in_flight), 1, settings.replay.capacity // 2),
    }
    on_cuda = settings.learner.device.startswith("cuda")
    planned |= {
        "learner.frame_cache": on_cuda and can_cache(task.spaces),
        "learner.cuda_graph": on_cuda and can_record(settings),
        "fleet.shared_inference": on_cuda and image and not inline,
    }
    if inline and not settings.is_offline:  # a share of the CPU would not be repeatable
        planned["eval.every_steps"] = _INLINE_EVAL_STEPS[image]
    return planned


def default_torso(spaces: Spaces) -> str:
    return "smooth" if spaces.has("image") else "grid" if spaces.has("grid") else "mlp"


def _sample_cost(network: NetworkSettings, spaces: Spaces) -> float:
    torso = network.torso if network.torso in _SAMPLE_COST else default_torso(spaces)
    return _SAMPLE_COST[torso] + (torso == "mlp") * network.mlp_units**2 / _WEIGHTS_PER_COST


def _envs_per_actor(settings: Settings, task: Task, actors: int, room: int) -> int:
    if settings.env.threads and task.traits.waiting_seconds:
        return max(WAITING_ENVS // actors, _LEAST_ENVS_PER_ACTOR)
    if task.traits.cpu_seconds:  # beside such steps, a batch saves nothing
        return max(_VECTOR_ENVS // actors, 1)
    in_all = _VECTOR_ENVS if default_torso(task.spaces) == "mlp" else _PICTURE_ENVS
    is_remote = settings.learner.device != "cpu" and task.spaces.has("image")  # so a call is dear
    envs = max(in_all // actors, _PICTURE_ENVS if is_remote else _LEAST_ENVS_PER_ACTOR)
    return _clamp(room // (actors * _ROOMY_CHUNK_STEPS), 1, envs)


def _clamp(value: float, least: int, most: float) -> int:
    return max(int(min(value, most)), least)
