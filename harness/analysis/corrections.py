"""What else was looked at on the way to a difference, and so widens its interval."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from harness.analysis.looks import RETEST, level
from harness.analysis.score_matrix import ScoreMatrix, are_paired
from harness.errors import InputError
from harness.store.history import MAX_SEQUENTIAL, History

HISTORY_COLUMNS = {"looks": pl.List(pl.Int64), "max_seeds": pl.Int64(), "retests": pl.Int64()}


@dataclass(frozen=True, kw_only=True)
class Corrections:
    """The first three fields are as in `History`."""

    looks: tuple[int, ...] = ()
    max_seeds: int | None = None
    retests: int = 0
    limit: int | None = None
    """The most seeds that it may get, which is `max_seeds` unless that has been changed since."""
    grid_points: int = 1
    """Those of its first arm's grid."""
    reference_points: int = 1
    """Those of its second arm's grid."""
    finished: bool = True

    @classmethod
    def shared(cls, histories: Sequence[History], finished: bool) -> "Corrections":
        """The looks that some arms have had together."""
        histories = histories or [History()]
        return cls(
            looks=tuple(n for n in histories[0].looks if all(n in h.looks for h in histories)),
            max_seeds=max(history.max_seeds or 0 for history in histories) or None,
            retests=max(history.retests for history in histories),
            finished=finished,
        )

    @classmethod
    def between(
        cls, histories: Sequence[History], scores: Sequence[ScoreMatrix], finished: bool
    ) -> "Corrections":
        """For two arms. A constant has no looks, and an unpaired arm's are each a retest."""
        if are_paired(*scores):
            varying = [own for own, m in zip(histories, scores, strict=True) if not m.fixed]
            seeds = [set(m.seeds) for m in scores if not m.fixed] or [set()]
            unpaired = min(map(len, seeds)) - len(set.intersection(*seeds))
            return cls.shared([own.less(unpaired) for own in varying], finished)
        (first, second), count = histories, len(scores[1].seeds)
        tries = sum((second.max_seeds or 1) < look != count for look in second.looks)
        own = cls.shared([first], finished)
        return replace(own, retests=max(own.retests, second.retests) + tries)

    @property
    def points(self) -> int:
        return self.grid_points * self.reference_points

    def level(self, seeds: int) -> float:
        return level(self.looks, seeds, self.max_seeds) * RETEST**self.retests

    def notes(self, seeds: int) -> list[str]:
        most, notes = self.max_seeds or 0, []
        counts = dict.fromkeys(max(count, most) for count in (most, *self.looks))
        if seeds <= most:
            notes.append(f"Its interval allows for a look after each of up to {most} seeds.")
            if self.limit not in (None, most):
                notes.append(f"It was first judged under seeds.max {most}, which sets its levels.")
        elif level(self.looks, seeds, most) < level((), seeds):
            earlier = ", ".join(str(count) for count in counts if count not in (0, 1, seeds))
            notes.append(f"It was judged before, on {earlier} seeds, so its interval is wider.")
        if self.retests:
            notes.append("Other seeds, repeats or winners came before, so its interval is wider.")
        if self.points > 1:
            notes.append("A grid's intervals hold over all of its points at once.")
        if not self.finished:
            notes.append("Runs are still to come, so there is no verdict yet.")
        return notes

    def after_every_seed(self, seeds: int, max_seeds: int) -> "Corrections":
        """What was judged before cannot begin a new design, so it goes on with later looks."""
        if not isinstance(max_seeds, int | np.integer) or not 2 <= max_seeds <= MAX_SEQUENTIAL:
            raise InputError(f"max_seeds must be from 2 to {MAX_SEQUENTIAL}, but is {max_seeds!r}.")
        earlier = [count for count in self.looks if count not in (1, seeds)]
        return replace(
            self,
            looks=(*earlier, *range(max(earlier, default=1) + 1, seeds)),
            max_seeds=self.max_seeds or (None if earlier else int(max_seeds)),
            limit=int(max_seeds),
        )


def corrections_in(
    frame: pl.DataFrame, a: str, b: str, scores: Sequence[ScoreMatrix], looks: Sequence[int]
) -> Corrections:
    """From the further columns that `load_results` gives, where the frame has them."""
    if not (np.iterable(looks) and all(isinstance(n, int | np.integer) and n > 0 for n in looks)):
        raise InputError(f"looks must be counts of seeds, such as (3, 9), but is {looks!r}.")
    known = [name for name in ("family", "finished", *HISTORY_COLUMNS) if name in frame.columns]
    rows = frame.select(pl.col("arm").cast(pl.String), *known).unique("arm").to_dicts()
    arms = {row["arm"]: row for row in rows if "[trial=" not in str(row["arm"])}
    families = {arm: row.get("family") or str(arm).partition("[")[0] for arm, row in arms.items()}
    both = [arms.get(arm, {}) for arm in (a, b)]
    points = [max(list(families.values()).count(families.get(arm)), 1) for arm in (a, b)]
    histories = [History(**{n: row[n] for n in HISTORY_COLUMNS if row.get(n)}) for row in both]
    stored = Corrections.between(histories, scores, all(row.get("finished", True) for row in both))
    looks = (*map(int, looks), *stored.looks)
    return replace(stored, looks=looks, grid_points=points[0], reference_points=points[1])
