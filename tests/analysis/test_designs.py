import numpy as np
import pytest
from scipy import stats

from harness import compare
from harness.analysis.effects import effects
from harness.analysis.findings import Findings
from harness.analysis.results import combine
from harness.analysis.searches import importance
from harness.store.entries import TrialEntry
from tests.analysis.studies import Study


def ablation(folder, scores):
    study = Study(folder)
    for changes, by_seed in scores.items():
        name = "+".join(("kl", *changes))
        study.arm(name, base="kl", changes=tuple(changes))
        study.runs(name, by_seed)
    return study


def sizes(study):
    found = effects(Findings(study.results()))
    return {(e.term, e.kind): pytest.approx(e.judgement.difference) for e in found}


def test_a_factorial_gives_main_effects_and_interactions(tmp_path):
    study = ablation(tmp_path, {"": [50, 51], "a": [52, 53], "b": [45, 46], "ab": [53, 54]})
    assert sizes(study) == {
        ("a", "main effect"): (2 + 8) / 2,
        ("b", "main effect"): (-5 + 1) / 2,
        ("a × b", "interaction"): 8 - 2,
    }


def test_an_effects_p_value_is_that_of_its_contrast_over_seeds(tmp_path):
    base, a, b, ab = np.random.default_rng(0).uniform(40, 60, (4, 5))
    study = ablation(tmp_path, {"": base, "a": a, "b": b, "ab": ab})
    interaction = effects(Findings(study.results()))[-1].judgement
    assert interaction.p_value == pytest.approx(stats.ttest_rel(ab - b, a - base).pvalue)


@pytest.mark.parametrize(("changed", "verdict"), [(1, "undecided"), (5, "equivalent")])
def test_equivalence_on_few_questions_needs_scores_that_differ(changed, verdict, tmp_path):
    base = np.tile([0.0, 90.0], 12)
    other = base + 0.1 * (np.arange(24) < changed)
    findings = Findings(ablation(tmp_path, {"": [base] * 3, "a": [other] * 3}).results())
    assert effects(findings)[0].judgement.verdict == verdict
    rows = findings.results.answers.filter(stage="adapted", split="ood_test")
    assert compare(rows, "kl+a", "kl").verdict == verdict


def test_changes_made_one_at_a_time_are_set_against_the_base(tmp_path):
    study = ablation(tmp_path, {"": [50, 51], "a": [52, 53], "b": [45, 46]})
    assert sizes(study) == {("a", "alone"): 2, ("b", "alone"): -5}


def test_a_factorial_with_an_unfinished_cell_has_no_effects_yet(tmp_path):
    study = ablation(tmp_path, {"": [50, 51], "a": [52, 53], "b": [45, 46], "ab": []})
    assert sizes(study) == {}


def test_a_grid_sets_each_level_against_the_first(tmp_path):
    study = Study(tmp_path)
    for x in (1, 2, 4):
        for y in (0, 1):
            study.arm(f"g[x={x},y={y}]", point={"x": x, "y": y})
            study.runs(f"g[x={x},y={y}]", [40 + x + 3 * x * y] * 2)
    assert sizes(study) == {
        ("x 1 to 2", "main effect"): 2.5,
        ("x 1 to 4", "main effect"): 7.5,
        ("y 0 to 1", "main effect"): 7,
        ("x 1 to 2 × y 0 to 1", "interaction"): 3,
        ("x 1 to 4 × y 0 to 1", "interaction"): 9,
    }


def test_namesake_changes_of_two_studies_make_no_factorial(tmp_path):
    first = ablation(tmp_path / "one", {"": [50, 51], "a": [52, 53], "b": [50, 51]})
    second = ablation(tmp_path / "two", {"": [50, 51]})
    second.arm("kl+a", base="kl", changes=("a",))
    second.runs("kl+a", [45, 46], settings={"train.lr": 1})
    found = effects(Findings(combine([first.results(), second.results()], tmp_path)))
    assert {e.term: e.judgement.difference for e in found} == {
        "one/kl+a": 2,
        "b": 0,
        "two/kl+a": -5,
    }


def test_a_change_that_fixes_the_bases_grid_is_set_against_each_point(tmp_path):
    study = Study(tmp_path)
    for x in (1, 2):
        study.arm(f"kl[x={x}]", base="kl", point={"x": x})
        study.runs(f"kl[x={x}]", [50 + x] * 2)
    study.arm("kl+off", base="kl", changes=("off",))
    study.runs("kl+off", [50, 50])
    assert sizes(study) == {("off[x=1]", "alone"): -1, ("off[x=2]", "alone"): -2}


def trials(count):
    """Only `rate` matters, and the second seed is a much luckier one that pruned trials miss."""
    rng = np.random.default_rng(0)
    for number in range(count):
        params = {"rate": rng.uniform(), "idle": rng.uniform(), "head": ["a", "b"][number % 2]}
        score, pruned = 50 + 10 * params["rate"], params["head"] == "a"
        yield TrialEntry(
            family="kl",
            trial=number,
            state="pruned" if pruned else "complete",
            value=None if pruned else score + 15,
            scores={0: score} if pruned else {0: score, 1: score + 30},
            params=params,
        )


def test_importance_finds_the_setting_that_matters_despite_pruning():
    shares = importance(list(trials(60)))
    assert shares["rate"] > 0.85
    assert max(shares["idle"], shares["head"]) < 0.15


def test_a_few_trials_give_no_importances():
    assert importance(list(trials(5))) == {}
