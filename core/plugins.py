"""The door that losses and exploration rules come in by: the built-in ones, and users' own."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import safetensors.numpy

from qfleet.core import factories
from qfleet.core.errors import BadInputError

MOST_METRICS, LONGEST_METRIC_NAME = 32, 64  # of one plug-in
OWN_METRIC = "own/"  # before its name, among a role's figures


def plug_in(
    name: str, built_ins: Mapping[str, factories.Factory], kwargs: Mapping[str, Any], **offers: Any
) -> Callable[..., Any]:
    """`name` is the function itself, or a class or a function that makes it.

    Either gets the user's `kwargs`, and those of the `offers` that it has a parameter for.
    """
    source = built_ins.get(name) or factories.load(name)
    keywords = {key: each for key, each in offers.items() if factories.takes(source, key)} | {
        **kwargs
    }
    if not (inspect.isclass(source) or _binds(source, keywords)):
        if hasattr(source, "state_dict"):
            raise BadInputError(
                f"{name} is an instance with state. Name its class: each start needs its own."
            )
        return partial(source, **keywords)
    made: Callable[..., Any] = source(**keywords)
    return made


def _binds(function: Callable[..., Any], keywords: Mapping[str, Any]) -> bool:
    try:
        factories.signature(function).bind(**keywords)
    except TypeError:
        return False
    return True


def has_state(plugin: object) -> bool:
    return hasattr(plugin, "state_dict")


def dump_arrays(plugin: Any) -> bytes:
    """For a plug-in whose state is NumPy's arrays and numbers."""
    return safetensors.numpy.save(
        {k: np.array(v, order="C") for k, v in plugin.state_dict().items()}
    )


def load_arrays(plugin: Any, data: bytes) -> None:
    plugin.load_state_dict(
        {name: each.copy() for name, each in safetensors.numpy.load(data).items()}
    )


def as_figures(metrics: Mapping[str, Any], known: tuple[str, ...]) -> dict[str, float]:
    """Those that qfleet does not know are marked. One that is not finite is left out."""
    if len(metrics) > MOST_METRICS or not all(
        isinstance(name, str) and 0 < len(name) <= LONGEST_METRIC_NAME for name in metrics
    ):
        raise BadInputError(
            f"A plug-in may have {MOST_METRICS} metrics, with names of up to "
            f"{LONGEST_METRIC_NAME} characters. It gave {list(metrics)!r:.200}."
        )
    figures = {
        name if name in known else OWN_METRIC + name: float(v) for name, v in metrics.items()
    }
    return {name: value for name, value in figures.items() if np.isfinite(value)}
