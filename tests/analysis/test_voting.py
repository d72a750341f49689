"""Ensembles' votes."""

import pytest

from harness.analysis.voting import vote


@pytest.mark.parametrize(
    ("answers", "winner"),
    [
        (["Rome", "Paris", "Paris"], 1),
        (["Rome", "in old Paris", "old Paris", "Paris"], 2),
        ([None, "Rome", "Paris"], 1),
        ([None, None], 0),
    ],
)
def test_the_vote_goes_to_the_answer_with_the_most_overlap(answers, winner):
    assert vote(answers) == winner
