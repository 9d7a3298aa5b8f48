"""Tries a user's plug-ins on a tiny batch, to find a mistake in one before a run starts."""

import copy
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import safetensors.torch
import torch

from qfleet.actors.exploration import Situation, ask, build_rule
from qfleet.core.errors import BadInputError
from qfleet.core.factories import users_code
from qfleet.core.network import QNetwork, dump_tensors
from qfleet.core.plugins import as_figures, dump_arrays, has_state, load_arrays
from qfleet.core.settings import AlgorithmSettings, Settings
from qfleet.core.spaces import Spaces
from qfleet.learner.batch import Batch
from qfleet.learner.losses import Loss, build_loss
from qfleet.learner.state import restore

_SIZE = 7
_OF_THE_TARGET = {"munchausen": "targets", "action_gap": "shortfall"}  # and what applies each
_LOSS_FORM = (
    "algorithm.loss takes `def loss(batch, online, target, **kwargs)`, or a class or a function "
    "that makes one.\nIt returns (losses [n], priorities [n]), and may add {name: scalar}."
)
_RULE_FORM = (
    "exploration.rule takes `def rule(situation, **kwargs)`, or a class or a function that makes "
    "one.\nIt returns integers [n] or (integers [n], {name: scalar})."
)


def try_loss(settings: Settings, spaces: Spaces) -> bool:
    """Whether it gives the same for a batch in slices, which it may then be given."""
    with _trial(settings.algorithm.loss, _LOSS_FORM), torch.random.fork_rng(devices=[]):
        loss, online = build_loss(settings.algorithm), QNetwork(spaces, settings.network).eval()
        target, before = copy.deepcopy(online).requires_grad_(False), _attributes(loss)
        whole = _checked(loss(_batch(spaces, _SIZE), online, target))
        _check_kept(loss, before)
        for key in _OF_THE_TARGET:
            _check_heeded(key, settings.algorithm, _batch(spaces, _SIZE), online, target)
        if has_state(loss):
            state = {k: torch.as_tensor(v) for k, v in loss.state_dict().items()}  # type: ignore[attr-defined]
            restore(loss, safetensors.torch.load(dump_tensors(state)))
            _checked(loss(_batch(spaces, _SIZE), online, target))
            return False
        part = Loss(*loss(_batch(spaces, 2), online, target))
        return bool(torch.allclose(part.per_sample, whole.per_sample[:2], atol=1e-6))


def _check_heeded(key: str, settings: AlgorithmSettings, batch: Batch, *networks: QNetwork) -> None:
    def losses(settings: AlgorithmSettings) -> torch.Tensor:
        torch.default_generator.manual_seed(0)
        return Loss(*build_loss(settings)(batch, *networks)).per_sample

    without = settings.model_copy(update={key: 0})
    if getattr(settings, key) and torch.equal(losses(settings), losses(without)):
        raise BadInputError(
            f"algorithm.{key} is set, and changes nothing in this loss.\n"
            f"Leave it out, or use qfleet.plugins.{_OF_THE_TARGET[key]}."
        )


def try_rule(settings: Settings, spaces: Spaces) -> None:
    with _trial(settings.exploration.rule, _RULE_FORM):
        rule, rng = build_rule(settings.exploration, spaces, _SIZE), np.random.default_rng(0)
        q, envs, before = (
            rng.standard_normal((_SIZE, spaces.actions.count), np.float32),
            np.arange(_SIZE),
            _attributes(rule),
        )
        if spaces.masked:
            q[:, 1:] = -np.inf
        q.flags.writeable = False  # as an actor's is
        now = Situation(q, envs, envs / _SIZE, envs >= 0, 0, rng, spaces, spaces.blank(_SIZE))
        as_figures(ask(rule, now)[1], ())
        _check_kept(rule, before)
        if has_state(rule):
            load_arrays(rule, dump_arrays(rule))
            ask(rule, now)


@contextmanager
def _trial(name: str, form: str) -> Iterator[None]:
    try:
        with users_code(f"{name} failed on a tiny batch"):
            yield
    except BadInputError as error:
        raise BadInputError(f"{error}\n{form}") from error


def _batch(spaces: Spaces, size: int) -> Batch:
    observation = {
        name: torch.from_numpy(each) for name, each in spaces.split(spaces.blank(size)).items()
    }
    rows = torch.arange(size)
    action, discount = rows % spaces.actions.count, 0.5 * (rows % 2)
    return Batch(observation, action, rows / _SIZE, discount, observation, 1 / (1 + rows))


def _checked(result: Any) -> Loss:
    if not (isinstance(result, tuple) and len(result) in (2, 3)):
        raise BadInputError(f"algorithm.loss returned a {type(result).__name__}.")
    loss = Loss(*result)
    for name, values in (("losses", loss.per_sample), ("priorities", loss.priority)):
        if not isinstance(values, torch.Tensor) or values.shape != (_SIZE,):
            got = (
                f"shape {list(values.shape)}"
                if isinstance(values, torch.Tensor)
                else type(values).__name__
            )
            raise BadInputError(f"algorithm.loss gave {name} of {got}, for a batch of {_SIZE}.")
        if not values.isfinite().all():
            raise BadInputError(f"algorithm.loss gave {name} that are NaN or infinite.")
    if not loss.per_sample.requires_grad:
        raise BadInputError("algorithm.loss gave losses with no gradient to the online network.")
    loss.per_sample.sum().backward()
    if vectors := [name for name, each in loss.metrics.items() if torch.as_tensor(each).ndim]:
        raise BadInputError(
            f"algorithm.loss gave the metric {vectors[0]!r}, which is not a scalar."
        )
    as_figures({name: torch.as_tensor(each).detach() for name, each in loss.metrics.items()}, ())
    return loss


def _attributes(plugin: Callable[..., Any]) -> bytes:
    with suppress(Exception):
        cells = getattr(plugin, "__closure__", None) or ()
        return pickle.dumps((vars(plugin), [cell.cell_contents for cell in cells]))
    return b""


def _check_kept(plugin: Callable[..., Any], before: bytes) -> None:
    if not has_state(plugin) and _attributes(plugin) != before:
        raise BadInputError(
            f"{type(plugin).__name__} changes as it is called, and a resume would lose that.\n"
            "Give it `state_dict()`, with arrays and numbers by name, and `load_state_dict(state)`."
        )
