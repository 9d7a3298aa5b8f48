"""Shows runs over HTTP. It reads their files, or their copies on Redis, and changes nothing."""
