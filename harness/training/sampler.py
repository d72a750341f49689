"""Which windows each step sees. It depends on the seed and the step alone."""

import math

import numpy as np

from harness.model.streams import stream
from harness.model.windows import Ints, Windows
from harness.settings import Train


def count_steps(windows: int, train: Train) -> int:
    if train.max_steps is not None:
        return train.max_steps
    return math.ceil(train.epochs * math.ceil(windows / train.batch_size))


class BatchSampler:
    def __init__(self, windows: Windows, train: Train, seed: int, name: str) -> None:
        self._size, self._balanced = train.batch_size, train.balanced
        self._seed, self._name = seed, f"{name} order"
        groups = windows.domain if train.balanced else np.zeros(len(windows), dtype=int)
        self._groups = [np.flatnonzero(groups == group) for group in np.unique(groups)]
        self._shuffles: dict[int, tuple[int, Ints]] = {}

    def rows(self, step: int) -> Ints:
        if not self._balanced:
            epoch, nth = divmod(step, math.ceil(len(self._groups[0]) / self._size))
            return self._shuffled(0, epoch)[nth * self._size : (nth + 1) * self._size]
        # Domains take turns at filling the slots, each going round its own windows.
        rows = []
        for slot in range(step * self._size, (step + 1) * self._size):
            turn, group = divmod(slot, len(self._groups))
            epoch, nth = divmod(turn, len(self._groups[group]))
            rows.append(self._shuffled(group, epoch)[nth])
        return np.array(rows)

    def _shuffled(self, group: int, epoch: int) -> Ints:
        if group not in self._shuffles or self._shuffles[group][0] != epoch:
            draws = stream(self._seed, self._name, group, epoch)
            self._shuffles[group] = epoch, draws.permutation(self._groups[group])
        return self._shuffles[group][1]
