"""The replay memory: shards that hold chunks, and a client that makes them look like one."""
