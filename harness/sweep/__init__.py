"""Scheduling with Ray Tune and searching with Optuna."""
