"""Checking and timing this machine's fast path. It needs only torch and transformers."""
