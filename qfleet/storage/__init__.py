"""The format of checkpoints: manifests, and a store of the objects that they name."""
