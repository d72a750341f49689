"""The one training loop, and adaptation to new domains."""
