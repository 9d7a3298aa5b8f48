"""The Ray runtime: a process for each role."""
