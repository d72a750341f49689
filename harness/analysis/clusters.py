"""Which questions are not independent: those that share a passage, or a question's text."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

Ints = NDArray[np.int64]
QUESTION_TEXT = (
    pl.col("question").cast(pl.String).str.to_lowercase().str.extract_all(r"\S+").list.join(" ")
)
"""Case and spacing aside."""


@dataclass(frozen=True)
class Clusters:
    """A partition of Q questions."""

    order: Ints
    """[Q] the questions, cluster by cluster."""
    starts: Ints
    scale: NDArray[np.float64]
    """[Q] in that order: a question's weight in the mean over domains, with the CR2 correction."""
    degrees: float

    @classmethod
    def of(cls, frame: pl.DataFrame, *columns: str) -> "Clusters":
        size, cell = pl.len().over("domain"), pl.len().over("domain", *columns)
        weight = 1 / size / pl.n_unique("domain")
        # A large cluster pulls its domain's mean toward itself, which shrinks its residual.
        shrunk = (1 - cell / size).clip(1 / size).sqrt()
        rows = frame.with_row_index().select(
            "index", *columns, weight=weight, scale=weight / shrunk
        )
        groups = rows.group_by(columns, maintain_order=True).agg("index", "scale", pl.sum("weight"))
        sizes = groups["index"].list.len().to_numpy().astype(np.int64)
        order, scale = (groups[name].explode().to_numpy() for name in ("index", "scale"))
        # Satterthwaite's, since the largest clusters hold most of the variance. The floor keeps a
        # single generic question, whose effect is then seen whole, from making the t enormous.
        squares = groups["weight"].to_numpy() ** 2
        degrees = max(float(squares.sum() ** 2 / (squares**2).sum()), min(len(sizes), 5), 2) - 1
        return cls(order, np.cumsum(sizes) - sizes, scale, degrees)


def shared(frame: pl.DataFrame) -> Iterator[tuple[Clusters, Clusters]]:
    """Each kind of sharing beyond a domain's own passages: its clusters, and those counted so far.

    These are the terms of a two-way cluster variance (Cameron, Gelbach and Miller, 2011). Clusters
    are never chained, so a generic question that many passages have joins none of them.
    """
    frame = frame.with_columns(passage=_translated(frame))
    kinds: list[tuple[tuple[str, ...], tuple[str, ...]]] = [(("passage",), ("domain", "passage"))]
    if "question" in frame.columns:
        alone = pl.concat_str(pl.lit("\n"), pl.int_range(pl.len()))
        frame = frame.with_columns(question=QUESTION_TEXT.fill_null(alone))
        kinds.append((("question",), ("question", "passage")))
    for columns, counted in kinds:
        if frame.n_unique(columns) < frame.n_unique(counted):
            yield Clusters.of(frame, *columns), Clusters.of(frame, *counted)


def _translated(frame: pl.DataFrame) -> pl.Series:
    """Each row's passage. Passages of two domains whose questions have the same ids are one."""
    passages = frame.group_by("domain", "passage").agg(pl.col("id").sort().alias("ids"))
    first = passages.with_columns(first=pl.col("passage").min().over("ids"))
    return frame.join(first, on=["domain", "passage"], how="left", maintain_order="left")["first"]
