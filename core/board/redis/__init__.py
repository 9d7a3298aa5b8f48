"""What a run keeps on a Redis server. Values are JSON, safetensors and PNG, never pickles."""
