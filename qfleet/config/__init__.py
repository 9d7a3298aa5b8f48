"""From a TARGET and a few choices to every setting of a run."""
