"""Timings and long learning runs. Run each from the checkout as `python -m benchmarks.NAME`."""
