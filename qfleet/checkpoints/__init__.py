"""Whole checkpoints: immutable objects, and a manifest that is written last."""
