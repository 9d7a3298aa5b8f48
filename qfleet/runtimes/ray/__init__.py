"""The Ray runtime: a process for each role."""

from qfleet.core.environ import environment_kept

with environment_kept():
    import ray  # noqa: F401
