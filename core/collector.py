"""Python's garbage collector, which takes a third of the time of importing PyTorch."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def setting_up() -> Iterator[None]:
    """For a process of qfleet's own. What is made inside is never searched for garbage."""
    with paused():
        yield
        gc.freeze()
