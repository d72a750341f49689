import numpy as np
import pytest

from harness.analysis import diagnostics
from harness.analysis.disagreements import disagreements
from harness.analysis.findings import Findings
from tests.analysis.studies import Study


@pytest.fixture
def study(tmp_path):
    """Six questions, of types HUM, LOC, NUM, HUM, LOC, NUM."""
    return Study(tmp_path, domains=["d"], questions=6)


def test_the_swap_matrix_counts_only_sure_guesses(study):
    guess = ["HUM", "NUM", "NUM", "LOC", "NUM", "HUM"]
    study.run("a", 0, 50, stages={"probe": study.probing(guess, [1, 1, 0.5, 0.95, 0.9, 0.89])})
    counts = diagnostics.guesses(Findings(study.results()), "a")
    matrix = diagnostics.swap_matrix(counts)
    assert len(matrix) == 9
    assert [row for row in matrix.rows() if row[2]] == [
        ("HUM", "HUM", 50),
        ("HUM", "LOC", 50),
        ("LOC", "NUM", 100),
    ]
    assert diagnostics.guess_rates(counts).row(0) == pytest.approx((0, 200 / 6, 400 / 6, 50))


def test_f1_by_type_leaves_out_questions_without_a_score(study):
    study.runs("a", [[100, 0, 20, 50, np.nan, 40], [0, 10, 0, 0, np.nan, 100]])
    findings = Findings(study.results())
    by_type = diagnostics.f1_by_type(findings, diagnostics.question_types(findings), "a")
    assert by_type == {"HUM": [75, 0], "LOC": [0, 10], "NUM": [30, 50]}


def test_disagreements_come_largest_first_each_way_with_the_commonest_answer(study):
    study.runs("a", [[100, 0, 50, 70, 50, 50]] * 2 + [[70, 0, 50, 70, 50, 50]])
    study.runs("b", [[0, 100, 50, 50, 50, 50]] * 3)
    found = disagreements(Findings(study.results()), "a", "b")
    assert found.select("id", "difference", "a").rows() == [
        ("d-0", 90, "secret answer 100.0"),
        ("d-3", 20, "secret answer 70.0"),
        ("d-1", -100, "secret answer 0.0"),
    ]


def test_a_question_whose_usual_answers_agree_is_no_disagreement(study):
    study.runs("a", [[0, 100, 0, 0, 0, 0]] * 2 + [[100, 100, 0, 0, 0, 0]])
    study.runs("b", [0] * 3)
    found = disagreements(Findings(study.results()), "a", "b")
    assert found.select("id", "a_runs").rows() == [("d-1", "3 of 3")]


def test_curves_average_over_seeds_and_skip_a_loss_that_is_not_finite(study):
    study.run("a", 0, 50, stages={"train": study.training(qa=[4, 2, 1])})
    study.run("a", 1, 0, stages={"train": study.training(qa=[6, 4, np.nan])}, status="diverged")
    curves = diagnostics.mean_curves(Findings(study.results()), ["a"])
    assert curves.select("step", "mean", "low", "high").rows() == [
        (10, 5, 4, 6),
        (20, 3, 2, 4),
        (30, 1, 1, 1),
    ]
