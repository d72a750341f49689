"""The level at which a comparison is judged, given that it was judged before on fewer seeds.

The first look has `FIRST`. All later ones share `LATER`, by alpha spending (Lan and DeMets). A
sequential design stands in for the first look, and spreads `FIRST` over its counts of seeds.
"""

from collections.abc import Sequence
from functools import cache
from itertools import takewhile

import numpy as np
from scipy.special import ndtr

from harness.analysis.score_matrix import Floats

ALPHA = 0.05
FIRST, LATER = 0.04, 0.018
RETEST = 0.3
"""What is left of every level when the same arms are judged again with other repeats."""
_GRID = np.linspace(-1, 1, 201)


def level(looks: Sequence[int], seeds: int, max_seeds: int | None = None) -> float:
    """`looks` are the counts of seeds at which it has been judged, in the order that they came.

    With `max_seeds`, it was first judged by the design that looks after each seed up to that.
    """
    if max_seeds and 1 < seeds <= max_seeds:
        counts = tuple(range(2, seeds + 1))
        return _nominal(counts, [FIRST * ((n - 1) / (max_seeds - 1)) ** 1.5 for n in counts])
    if max_seeds:
        looks = [max_seeds, *(count for count in looks if count > max_seeds)]
    # One seed gives no verdict, and looking again at the same seeds is no new look.
    earlier = sorted({n for n in takewhile(lambda n: n != seeds, looks) if n > 1})
    if not earlier:
        return FIRST
    if earlier[-1] > seeds:  # Going back to fewer seeds is a choice made with the result in view.
        return LATER / 20 / len(earlier)
    # The first look is counted apart: a t-test on a few seeds hardly goes with later ones.
    first, *later = *earlier, seeds
    return _nominal(later, [LATER * (1 - first / count) for count in later])


def _nominal(counts: Sequence[int], spent: Sequence[float]) -> float:
    return float(2 * ndtr(-_boundary(tuple(counts), tuple(spent))[0]))


@cache
def _boundary(counts: tuple[int, ...], spent: tuple[float, ...]) -> tuple[float, Floats]:
    """The last look's critical z, and the chance of each of `_GRID`'s cells with no alarm yet.

    By each count of seeds, the chance of a false alarm is to be the matching one of `spent`.
    """
    centres, chances, spread, budget = np.zeros(1), np.ones(1), 1.0, spent[0]
    if len(counts) > 1:
        before, chances = _boundary(counts[:-1], spent[:-1])
        kept = counts[-2] / counts[-1]
        centres = before * (_GRID[1:] + _GRID[:-1]) / 2 * kept**0.5
        spread, budget = (1 - kept) ** 0.5, spent[-1] - spent[-2]
    low, high = 0.0, 10.0
    for _ in range(30):
        z = (low + high) / 2
        low, high = (z, high) if 2 * chances @ ndtr((centres - z) / spread) > budget else (low, z)
    return high, np.diff(ndtr((high * _GRID[:, None] - centres) / spread) @ chances)
