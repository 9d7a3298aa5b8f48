"""The supervisor, and the parts that it runs a fleet with."""
