import numpy as np
import polars as pl
import pytest

import harness
from harness.analysis.findings import Findings
from harness.analysis.results import combine
from harness.errors import InputError
from tests.analysis.studies import TYPES, Study


def test_answers_hold_every_question_and_feed_compare(tmp_path):
    study = Study(tmp_path / "odd [name]*")
    answers = study.runs("a", [50, 52]).runs("b", [40, 41]).results().answers
    assert len(answers) == 4 * 2 * 3 * 24
    one_place = answers.filter(stage="adapted", split="ood_test")
    assert harness.compare(one_place, "a", "b").difference == 10.5
    with pytest.raises(InputError, match="mix stages"):
        harness.compare(answers, "a", "b")


def test_settings_of_any_kind_become_columns(tmp_path):
    study = Study(tmp_path)
    study.run("a", 0, 50, settings={"rate": 1, "tags": ["x"], "mixed": 2, "seed": "mine"})
    study.run("b", 0, 50, settings={"rate": 0.5, "mixed": "auto"})
    runs = study.results().runs.select("rate", "tags", "mixed", "seed", "setting.seed")
    assert runs.rows() == [(1.0, '["x"]', "2", 0, "mine"), (0.5, None, "auto", 0, None)]


def test_a_study_with_nothing_finished_has_empty_frames_with_their_columns(tmp_path):
    study = Study(tmp_path)
    study.run("a", 0, status="pending")
    results = study.results()
    assert results.runs["status"].to_list() == ["pending"]
    assert results.scores["f1"].is_empty() and results.answers["f1"].is_empty()
    assert results.curves["value"].is_empty() and results.questions["id"].is_empty()


def test_an_unlabelled_split_has_answers_and_no_scores(tmp_path):
    study = Study(tmp_path)
    study.run("a", 0, 50, scores={"adapted/ood_test": np.nan})
    results, place = study.results(), {"stage": "adapted", "split": "ood_test"}
    assert results.scores.filter(**place).is_empty()
    assert results.answers.filter(**place)["f1"].to_list() == [None] * 24


def test_questions_without_types_of_their_own_take_the_model_labelled_ones(tmp_path):
    study = Study(tmp_path, types=False)
    labels = study.questions.select("id", "domain", type=pl.lit("DESC"))
    study.run(
        "a",
        0,
        50,
        stages={"types/id_val": study.put("types", {"types.parquet": labels}, classes=TYPES)},
    )
    types = study.results().questions.group_by("split").agg(pl.col("type").unique())
    assert dict(types.rows()) == {"id_val": ["DESC"], "ood_val": [None], "ood_test": [None]}


def test_a_grid_point_is_chosen_on_the_selection_split_and_on_shared_seeds(tmp_path):
    study = Study(tmp_path, reference="kl")
    study.run("kl[x=1]", 0, 90, scores={"adapted/ood_val": 40})
    study.run("kl[x=1]", 1, 90, scores={"adapted/ood_val": 80})
    study.run("kl[x=2]", 0, 10, scores={"adapted/ood_val": 45})
    assert Findings(study.results()).reference == "kl[x=2]"


def test_a_point_with_failed_runs_does_not_narrow_the_seeds_that_choose(tmp_path):
    study = Study(tmp_path).runs("kl[x=1]", [40, 51]).runs("kl[x=2]", [60, 50])
    study.run("kl[x=3]", 0, status="failed")
    study.run("kl[x=3]", 1, 55)
    assert Findings(study.results()).resolve("kl") == "kl[x=2]"


def test_tied_grid_points_go_to_the_first_in_the_study(tmp_path):
    study = Study(tmp_path).runs("kl[x=2]", [50, 51]).runs("kl[x=1]", [51, 50])
    study.entries.reverse()
    assert Findings(study.results()).resolve("kl") == "kl[x=2]"


def test_combined_studies_pool_a_shared_arm_and_tell_namesakes_apart(tmp_path):
    first = Study(tmp_path / "first").runs("base", [50, 52]).runs("new", [60, 61])
    second = Study(tmp_path / "second").runs("base", [50, 52, 54])
    second.runs("new", [70, 71, 75], settings={"train.lr": 1})
    both = combine([first.results(), second.results()], tmp_path / "both")
    assert both.runs.group_by("arm", maintain_order=True).len().rows() == [
        ("base", 3),
        ("first/new", 2),
        ("second/new", 3),
    ]
    differences = {arm: c.difference for arm, c in Findings(both).comparisons.items()}
    assert differences == {"first/new": 9.5, "second/new": 20}


def test_grid_points_pool_one_by_one_and_runs_of_other_code_do_not(tmp_path):
    first = Study(tmp_path / "first").runs("g[x=1]", [50])
    first.runs("mine", [60], stages={"train": first.training()})
    second = Study(tmp_path / "second").runs("g[x=1]", [50, 52]).runs("g[x=2]", [1, 2])
    changed = second.training().model_copy(update={"code": "other"})
    second.runs("mine", [10, 10], stages={"train": changed})
    runs = combine([first.results(), second.results()], tmp_path / "both").runs
    counts = {"g[x=1]": 2, "g[x=2]": 2, "first/mine": 1, "second/mine": 2}
    assert dict(runs["arm"].value_counts().rows()) == counts


def test_studies_with_different_selection_rules_are_not_combined(tmp_path):
    first = Study(tmp_path / "first").runs("a", [50])
    second = Study(tmp_path / "second", reported_split="ood_val").runs("a", [50])
    with pytest.raises(InputError, match=r"first .* reports ood_test, but second .* ood_val"):
        combine([first.results(), second.results()], tmp_path / "both")


def test_arms_scored_on_different_data_are_not_paired_by_their_ids(tmp_path):
    study = Study(tmp_path).runs("a", [50, 51]).runs("b", [60, 61], settings={"data": "other"})
    findings = Findings(study.results())
    assert findings.comparisons == {}
    assert "different ood_test data" in findings.obstacles["b"]


def test_stored_runs_compare_as_their_answers_do_when_arms_leak_different_questions(tmp_path):
    study = Study(tmp_path, domains=("z", "a"))
    a, b = np.random.default_rng(0).uniform(0, 100, (2, 3, 24))
    a[:, 5] = b[:, 20] = np.nan
    study.runs("b", b).runs("a", a)
    # Runs that diverged before any checkpoint share one stored score.
    study.run("a", 3, stages=study.entries[-1].stages)
    study.run("b", 3, stages=study.entries[0].stages)
    results = study.results()
    found = Findings(results).comparisons["a"]
    assert (found.questions, found.seeds) == (22, (0, 1, 2, 3))
    answers = results.answers.filter(stage="adapted", split="ood_test")
    expected = harness.compare(answers, "a", "b")
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high))
