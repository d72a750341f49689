"""Weights & Biases, as a view of the store."""
