"""Brings what was stored in an earlier format up to the present one."""

from typing import Any

from qfleet.core.spaces import Actions, Part, Spaces


def spaces_of_format_1(stored: dict[str, Any]) -> Spaces:
    """It knew one array and one axis of actions. Only Atari's frames were stacked."""
    shape, layout, states = tuple(stored["shape"]), stored["image"], stored["states"]
    if stored["stack"] > 1:
        shape, layout = shape[1:], "hw"
    counts, starts = ((states["count"],), (states["start"],)) if states else ((), ())
    actions = Actions((stored["actions"]["count"],), (stored["actions"]["start"],))
    part = Part(shape, stored["dtype"], layout=layout, counts=counts, starts=starts)
    return Spaces((part,), actions, stored["stack"])
