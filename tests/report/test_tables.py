import csv
import io

import pytest
from rich.console import Console

from harness.analysis.findings import Findings
from harness.errors import InputError
from harness.report import tables
from harness.report.document import compose
from harness.report.methods_text import paragraph, setup
from harness.report.summary import summarise
from harness.report.table import to_csv
from harness.report.terminal import print_summary
from harness.report.verdict import answer, describe
from tests.analysis.studies import Study


def headline(study):
    return tables.by_domain(Findings(study.results()), "adapted", "f1")


def texts(table):
    return [dict(zip(table.columns, (c.shown for c in row), strict=True)) for row in table.rows]


def printed(study):
    console = Console(file=io.StringIO(), width=80)
    findings = Findings(study.results())
    print_summary(summarise(findings, compose(findings, quote_data=False)), console)
    return console.file.getvalue()


def test_the_headline_gives_mean_and_sample_deviation_by_domain(tmp_path):
    study = Study(tmp_path, questions=2).runs("a", [[10, 10, 50, 50], [20, 20, 50, 50], [60] * 4])
    assert texts(headline(study)) == [
        {"arm": "a", "n": "3", "news": "30.0 ± 26.5", "wiki": "53.3 ± 5.8", "mean": "41.7 ± 16.1"}
    ]
    (row,) = csv.DictReader(io.StringIO(to_csv(headline(study))))
    assert float(row["news sd"]) == pytest.approx(700**0.5)
    assert (row["encoder"], row["data"], row["adaptation"]) == ("tiny-bert", "toy", "finetune")


def test_diverged_runs_count_and_failed_and_search_runs_do_not(tmp_path):
    study = Study(tmp_path).runs("a", [60, 60])
    study.run("a", 2, 0, status="diverged")
    study.run("a", 3, status="failed")
    study.run("a[trial=0]", 100, 99, trial=0, seconds=7)
    (row,) = texts(headline(study))
    assert (row["arm"], row["n"], row["mean"]) == ("a ‡", "3 of 4", "40.0 ± 34.6")
    (cost,) = texts(tables.cost(Findings(study.results())))
    assert [cost[key] for key in ("n", "diverged", "failed", "search seconds")] == list("3117")


def test_bold_marks_the_best_and_those_that_cannot_be_told_from_it(tmp_path):
    study = Study(tmp_path).runs("low", [40, 41, 42]).runs("close", [62, 55, 60])
    study.runs("best", [60, 61.5, 62])
    assert [row[-1].bold for row in headline(study).rows] == [False, True, True]


def test_rows_name_their_adaptation_and_encoder_where_these_differ(tmp_path):
    study = Study(tmp_path).runs("a", [50])
    study.runs("b", [50], settings={"adapt.kind": "head", "model": "big"})
    table = headline(study)
    assert [(row["adaptation"], row["encoder"]) for row in texts(table)] == [
        ("finetune", "tiny-bert"),
        ("head", "big"),
    ]
    assert setup(Findings(study.results())).startswith("Data: toy.")


def test_the_setup_states_the_selection_rule_and_the_leaks(tmp_path):
    study = Study(tmp_path)
    study.run("a[x=1]", 0, 50, stages={"leaks": study.put("leaks", domains={"news": 2, "wiki": 5})})
    study.run("a[x=2]", 0, 50)
    caption = setup(Findings(study.results()))
    assert "grid points (†) by adapted F1 on ood_val. Nothing is chosen on ood_test." in caption
    assert "7 questions left out of ood_test" in caption
    study.manifest["reported_split"] = "ood_val"
    assert "ood_val is also chosen on" in setup(Findings(study.results()))


def test_gap_worst_domain_and_gain_from_adaptation(tmp_path):
    study = Study(tmp_path, questions=2)
    scores = {"adapted/id_val": 70, "zero_shot/ood_test": 45}
    study.run("a", 0, [100, 60, 20, float("nan")], scores)
    findings = Findings(study.results())
    (row,) = texts(tables.robustness(findings))
    assert (row["gap"], row["worst domain"], row["its F1"]) == ("20.0", "wiki", "20.0")
    (row,) = texts(tables.stages(findings))
    assert (row["adapted EM"], row["F1 gain"], row["pooled F1"]) == ("25.0", "+5.0", "60.0")


def test_the_answer_sorts_arms_by_verdict(tmp_path):
    study = Study(tmp_path).runs("base", [50] * 3).runs("up", [60, 60.5, 61])
    study.runs("down", [40, 40.5, 41]).runs("same", [50] * 3).runs("open", [45, 50, 58])
    assert answer(Findings(study.results())) == (
        "up (+10.5) beats base in adapted F1 on ood_test.",
        ["Worse: down (−9.5).", "Equivalent within 1 F1: same (+0.0).", "Undecided: open (+1.0)."],
    )


def test_the_answer_claims_nothing_from_one_seed(tmp_path):
    study = Study(tmp_path).runs("base", [10]).runs("up", [90])
    assert answer(Findings(study.results()))[0].startswith("One seed cannot show")


def test_a_pipe_gets_every_number_within_80_columns_and_names_as_typed(tmp_path):
    study = Study(tmp_path, domains=[f"domain_number_{n}" for n in range(9)], synthetic=True)
    text = printed(study.runs("[red]a:smile:[/]", [50, 52]).runs("b\x1b[2J", [40, 44]))
    assert max(map(len, text.splitlines())) <= 80
    assert text.count("51.0 ± 1.4") == text.count("42.0 ± 2.8") == 10
    assert "[red]a:smile:[/]" in text and "\x1b" not in text
    assert "The data is synthetic" in text


def test_describe_takes_a_grids_best_point_and_says_so(tmp_path):
    study = Study(tmp_path).runs("base", [50] * 3).runs("kl[x=1]", [53.5, 54, 54.5])
    results = study.runs("kl[x=2]", [70] * 3, scores={"adapted/ood_val": 10}).results()
    first, second, *_ = describe(results, "kl", "base").splitlines()
    assert first == "kl means kl[x=1], its best point by adapted F1 on ood_val."
    # t = 8√3 on two degrees of freedom, and the level is 4% over the grid's two points.
    assert second == (
        "kl[x=1] is better than base: +4.00 F1 (95% interval +1.99 to +6.01, corrected p = 0.013)."
    )
    assert "−40.00 F1" in describe(results, "kl[x=2]", "base", split="ood_val")
    found = results.compare("kl", "base")
    assert (found.a, found.low) == ("kl[x=1]", pytest.approx(1.99, abs=0.005))
    assert results.compare("kl[x=2]", "base", split="ood_val").difference == pytest.approx(-40)
    with pytest.raises(InputError, match="the same runs"):
        results.compare("base", "base")


def test_the_methods_paragraph_gives_the_recipe(finished):
    arms = {"baseline": {"adapt": {"kind": "head"}}, "adversarial": {"lambda_adv": 0.25}}
    train = {"max_steps": 2, "lr": 0.01, "batch_size": 4}
    said = paragraph(Findings(finished(arms=arms, train=train, adapt={"epochs": 1})))
    assert "The learning rate is 0.01, and a batch has 4 windows." in said
    assert "For adversarial, lambda_adv = 0.25." in said
    assert "fine-tune adversarial on the new domains' training questions, for 1 epoch." in said
    assert "adapt the span head of baseline" in said


def test_the_methods_paragraph_counts_no_run_that_is_still_to_come(tmp_path):
    study = Study(tmp_path).runs("base", [50, 51]).runs("late", [None] * 3, status="pending")
    (results := study.results()).manifest.hardware["name"] = "a toy"
    assert "In all, 2 runs took" in paragraph(Findings(results))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("bsae", "base"), "Did you mean 'base'"),
        (("late", "base"), "late has no finished run"),
        (("base", "base", "adaptd"), "unknown stage"),
        (("base", "base", None, "ood_train"), "no finished run with scores on ood_train"),
    ],
)
def test_describe_refuses_what_it_cannot_compare(tmp_path, arguments, message):
    study = Study(tmp_path).runs("base", [50, 51])
    study.run("late", 0, status="running")
    with pytest.raises(InputError, match=message):
        describe(study.results(), *arguments)


def test_an_arm_judged_worse_than_the_reference_is_never_bold(tmp_path):
    study = Study(tmp_path).runs("base", [50, 51, 52]).runs("noisy", [30, 52, 75])
    study.runs("worse", [40, 41.2, 42])
    assert [row[-1].bold for row in headline(study).rows] == [True, True, False]


def test_a_column_in_which_nothing_is_shown_to_be_worse_has_no_bold(tmp_path):
    table = headline(Study(tmp_path).runs("a", [50, 55, 60]).runs("b", [56, 50, 58]))
    assert not any(cell.bold for row in table.rows for cell in row)
    assert "Bold" not in table.caption


def test_a_few_questions_that_do_not_differ_show_no_equivalence(tmp_path):
    scores = [[0, 100] * 12, [100, 0] * 12]
    study = Study(tmp_path).runs("base", scores).runs("same", scores)
    assert Findings(study.results()).comparisons["same"].verdict == "undecided"
