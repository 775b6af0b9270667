"""Arguments to one call, then print."""
