"""Extractive question answering: windows, the padding-free model, decoding and metrics."""
