"""A run as a chain of stored stages, each keyed by all that decides its result."""
