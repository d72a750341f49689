"""What a study's `report` section changes, and the files that go into a paper."""

import re

import polars as pl
import pytest

import harness
from harness.errors import InputError
from harness.report.files import write_report
from tests.analysis.studies import Study

DISPLAY = {
    "names": {"base": "Plain & simple", "kl": "Friendly", "x": "λ", "news": "NewsQA"},
    "arms": ["kl", "base"],
    "domains": ["news"],
    "columns": {"differences": ["verdict", "Δ F1", "winz"]},
}


def written(folder, **manifest):
    study = Study(folder, hardware={"name": "a toy"}, **manifest).runs("base", [50, 51, 52])
    for x in (1, 2):
        study.arm(f"kl[x={x}]", point={"x": x})
        study.runs(f"kl[x={x}]", [55 + x, 56.2 + x, 57 + x])
    write_report(study.runs("other", [40, 45, 50]).results())
    return folder


def test_names_rows_and_columns_are_the_studys_and_change_no_number(tmp_path):
    plain, chosen = written(tmp_path / "plain"), written(tmp_path / "chosen", report=DISPLAY)
    scores = pl.read_csv(chosen / "tables/adapted_f1.csv")
    assert scores["arm"].to_list() == ["Friendly [λ=1]", "Friendly [λ=2]", "Plain & simple"]
    assert "NewsQA" in scores.columns and "wiki" not in scores.columns
    before, after = (pl.read_csv(f / "tables/differences.csv") for f in (plain, chosen))
    assert after.columns[:3] == ["arm", "verdict", "Δ F1"]
    assert after["verdict", "Δ F1"].equals(before["verdict", "Δ F1"].head(2))
    report = (chosen / "report.md").read_text()
    assert "report.arms hides other" in report and "Did you mean 'wins'?" in report
    assert "Friendly [λ=2]" in (chosen / "plots/differences.svg").read_text()


def test_a_report_names_its_encoder_and_selection_rule_once_above_its_tables(tmp_path):
    report = (written(tmp_path) / "report.md").read_text().partition("## Provenance")[0]
    assert report.count("tiny-bert") == report.count("Nothing is chosen") == 1
    assert report.index("tiny-bert") < report.index("| arm")


def test_latex_has_short_captions_in_words_and_labels_of_its_own_study(tmp_path):
    labels = set()
    for name in ("a b", "a-b"):
        latex = (written(tmp_path / name) / "tables/differences.tex").read_text()
        caption = re.search(r"\\caption\{(.*)\}", latex)[1]
        assert "the out-of-domain test set" in caption and r"\_" not in caption
        assert len(caption.split()) < 50
        labels.add(re.search(r"\\label\{([\w:-]+)\}", latex)[1])
    assert len(labels) == 2


def test_the_methods_paragraph_gives_seeds_budgets_choices_test_and_compute(tmp_path):
    methods = written(tmp_path) / "methods.tex"
    for part in ("3 seeds", "a grid of 2 points", "validation set", "Holm", "12 runs took"):
        assert part in methods.read_text()
    methods.write_text("Mine")
    assert (written(tmp_path) / "methods.tex").read_text() == "Mine"


@pytest.mark.parametrize(
    ("display", "message"),
    [
        ({"names": {"baselin": "B"}}, "Did you mean 'baseline'"),
        ({"domains": ["fabel"]}, "Did you mean 'fable'"),
        ({"names": {"fable": "X", "minutes": "X"}}, "two things as 'X'"),
        ({"nmes": {}}, "report.names"),
    ],
)
def test_a_mistaken_name_is_refused_before_training(display, message, toy_study, tmp_path):
    with pytest.raises(InputError, match=message):
        harness.run(toy_study(report=display), tmp_path / "out", store=tmp_path / "s", local=True)
