"""Searches over Optuna's ask and tell."""
