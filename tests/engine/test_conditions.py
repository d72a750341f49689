"""Held-out domains, shots and grids over data: nothing is chosen among them."""

from statistics import fmean

import numpy as np
import polars as pl
import pytest

from harness.analysis.findings import Findings
from harness.errors import InputError
from harness.stages.context import RunContext
from harness.store import roles
from harness.training.adaptation import draw_shots
from tests.support import LocalStudy, toy_windows

pytestmark = pytest.mark.usefixtures("no_plots")
TWO = {"baseline": {}, "adversarial": {"lambda_adv": 5}}


def test_a_fold_is_the_study_that_one_would_lay_out_by_hand(toy_study, toy_files, tmp_path):
    held, *others = sorted(file.stem for file in (toy_files / "data/id_train").iterdir())

    def files(split, *domains):
        return [str(toy_files / f"data/{split}/{name}.jsonl") for name in domains]

    data = {split: files(split, *others) for split in ("id_train", "id_val")}
    by_hand = toy_study(data=data | {"ood_test": files("id_val", held)}, method="adversarial")
    (expected,) = LocalStudy(by_hand, tmp_path / "hand").run().runs.values()
    (found,) = (
        LocalStudy(toy_study(holdout=[held], method="adversarial"), tmp_path).run().runs.values()
    )
    assert found.run == f"adversarial[holdout={held}]/0"
    for role in ("train", "adapted/ood_test", "zero_shot/id_val"):
        assert found.stages[role].digest == expected.stages[role].digest


def test_folds_are_averaged_within_each_seed_and_choose_their_own_points(finished, cli):
    arms = {"baseline": {}, "adversarial": {"lambda_adv": {"grid": [0.1, 30]}}}
    results = finished(holdout="each", seeds=2, arms=arms)
    scores = results.scores.filter(stage="zero_shot").with_columns(
        fold=pl.col("arm").str.extract(r"holdout=(\w+)"), stem=pl.col("arm").str.extract(r"^\w+", 0)
    )
    on_val = scores.filter(split="id_val").group_by("stem", "fold", "arm").agg(pl.mean("f1"))
    best = on_val.sort("f1", "arm", descending=[True, False]).unique(["stem", "fold"], keep="first")
    tested = scores.filter(pl.col("arm").is_in(best["arm"].to_list()), split="ood_test")
    assert (tested["fold"] == tested["domain"]).all()
    means = dict(tested.group_by("stem").agg(pl.mean("f1")).rows())

    (row,) = pl.read_csv("runs/toy/tables/differences.csv").to_dicts()
    assert (row["arm"], row["n"]) == ("adversarial", 2)
    assert row["Δ F1"] == pytest.approx(means["adversarial"] - means["baseline"])
    table = pl.read_csv("runs/toy/tables/zero_shot_f1.csv")
    assert {*tested["fold"], "mean"} <= {*table.columns}
    assert table["mean"].to_list() == pytest.approx([means["baseline"], means["adversarial"]])
    assert Findings(results).pair("adversarial", "baseline").corrections.points == 2**3
    assert results.compare("adversarial", "baseline").difference == pytest.approx(row["Δ F1"])
    one_fold = results.compare("adversarial[holdout=forum]", "baseline[holdout=forum]")
    forum = dict(tested.filter(fold="forum").group_by("stem").agg(pl.mean("f1")).rows())
    assert one_fold.difference == pytest.approx(forum["adversarial"] - forum["baseline"])
    assert "on the held-out domain" in cli("compare", "runs/toy", "adversarial", "baseline")


def test_smaller_draws_lie_inside_larger_ones_and_follow_the_seed():
    windows = toy_windows()
    few, more, other = (
        set(draw_shots(windows, *given).question) for given in ((2, 0), (5, 0), (2, 1))
    )
    assert few < more
    assert few != other
    assert np.bincount(windows.tokens.domain[list(more)]).tolist() == [5, 5, 5]
    alone = draw_shots(windows.within(("b",)), 2, 0)
    assert set(alone.question) == {q for q in few if windows.tokens.domain[q] == 1}


def test_shots_share_their_training_and_test_set_and_use_no_other_label(finished):
    adapt = {"shots": {"grid": [0, 2, 4]}, "epochs": 3, "eval_every": 1}
    results = finished(seeds=2, adapt=adapt, arms=TWO | {"full": {"adapt.shots": None}})
    runs = {entry.run: entry.stages for entry in results.entries}
    none, few = (runs[f"baseline[adapt.shots={n}]/0"] for n in (0, 2))
    assert none[roles.TRAIN].key == few[roles.TRAIN].key
    assert none["adapted/ood_test"].digest == few["zero_shot/ood_test"].digest
    assert not few["adapt"].metadata.val_f1
    assert runs["full/0"]["adapt"].metadata.val_f1
    assert results.scores.filter(split="ood_test")["questions", "domain"].n_unique() == 3

    findings = Findings(results)
    assert (findings.stage, results.manifest.selection_split) == ("adapted", "id_val")
    assert [(c.a, c.b) for c in findings.comparisons.values()] == [
        *((f"adversarial[adapt.shots={n}]", f"baseline[adapt.shots={n}]") for n in (0, 2, 4)),
        *(("full", f"baseline[adapt.shots={n}]") for n in (0, 2, 4)),
    ]
    assert "F1 against shots" in (results.folder / "report.md").read_text()
    assert "†" not in (results.folder / "tables/adapted_f1.md").read_text()


def test_under_holdout_the_shots_come_from_the_held_out_domains_training_set(toy_study, tmp_path):
    study = LocalStudy(toy_study(holdout="each", adapt={"shots": 3, "epochs": 1}), tmp_path).run()
    for (spec,) in study.scheduler.specs.values():
        windows = RunContext(spec, study.store).adapt_windows()
        assert (windows.tokens.domains, len(set(windows.question))) == ((spec.settings.holdout,), 3)
    assert {run.status for run in study.runs.values()} == {"done"}


def test_a_grid_over_data_has_a_comparison_and_a_search_for_each_point(
    finished, toy_files, own_data
):
    (own_data / "ood_test/fable.jsonl").unlink()
    arms = {"baseline": {}, "adversarial": {"lambda_adv": {"log_uniform": [1, 9]}}}
    data = {"grid": [str(toy_files / "data"), str(own_data)]}
    results = finished(data=data, seeds=2, arms=arms, search={"runs": 2})
    findings = Findings(results)
    assert sum(trial.winner for trial in results.trial_entries) == 2
    assert not findings.obstacles
    for found in findings.comparisons.values():
        assert findings.infos[found.a].condition == findings.infos[found.b].condition
        a, b = (fmean(findings.by_seed(arm).values()) for arm in (found.a, found.b))
        assert found.difference == pytest.approx(a - b)
    assert len(findings.comparisons) == 2


def test_seeds_are_added_to_every_fold_together(finished):
    results = finished(holdout="each", seeds={"max": 4}, arms=TWO, margin=0.01)
    assert results.runs.group_by("arm").len()["len"].n_unique() == 1
    assert not Findings(results).comparisons["adversarial"].is_open


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"holdout": ["nowhere"]}, "unknown domain of id_train to hold out"),
        ({"holdout": "forum"}, "`each` or a list"),
        ({"holdout": "each", "adapt": {"kind": "finetune"}}, "needs adapt.shots"),
        ({"holdout": "each", "train.domains": ["forum"]}, "under holdout"),
        ({"adapt": {"shots": 500}}, "has only"),
        ({"adapt": {"shots": {"int": [1, 4]}}}, "is a condition"),
        ({"adapt": {"shots": 2}, "train.mix_ood": 1}, "all of ood_train"),
        ({"adapt": {"shots": 2}, "search": {"objective": {"split": "ood_val"}}}, "no other labels"),
        ({"adapt": {"shots": {"grid": [1, 2]}, "kind": "none"}}, "no effect"),
    ],
)
def test_what_would_break_the_protocol_is_refused(study, message, toy_study, tmp_path):
    with pytest.raises(InputError, match=message):
        LocalStudy(toy_study(**study), tmp_path)
