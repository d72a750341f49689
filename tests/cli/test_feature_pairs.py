"""Every pair of features, in a seeded design: predict, export and resume match the table."""

import json
import random
from itertools import combinations
from typing import get_args

import polars as pl
import pytest

from harness.errors import InputError
from harness.methods.registry import methods
from harness.model.families import ADAPTERS
from harness.model.hardware import detect
from harness.settings import Adaptation, Precision, Settings
from harness.study.fields import settings_of
from tests.support import ROOT, LocalStudy, edit, save_toy_model, stock_answers, table_answers

pytestmark = pytest.mark.usefixtures("short_probes")
FEATURES = {
    "method": [*methods(), "lora"],
    "head": get_args(settings_of(Settings)["head"].annotation),
    "adapt.kind": get_args(Adaptation),
    "adapt.per_domain": [False, True],
    "adapt.repeats": [1, 2],
    "train.mix_ood": [0, 1],
    "train.average": [0, 0.5],
    "adapt.shots": [None, 3],
    "holdout": [None, "forum"],
    "train.max_steps": [3, 0],
    "data": ["files", "frames", "unanswerable"],
    "outside": [False, True],
    "ensemble": [False, True],
    "family": [name for name in ADAPTERS if name != "xlm-roberta"],
    "precision": [name for name in get_args(Precision) if name not in ("auto", "fp16")],
}


def is_possible(row):
    needed = methods()[row["method"]].head if row["method"] in methods() else None
    is_limited = row["adapt.shots"] or row["holdout"]
    adapts = row["adapt.kind"] != "none"
    return (
        needed in (None, row["head"])
        and not (row["train.mix_ood"] and is_limited)
        and not (row["holdout"] and adapts and not row["adapt.shots"])
        and (
            row["train.max_steps"]
            or (row["method"] == "baseline" and adapts and not row["train.mix_ood"])
        )
    )


def design():
    """Rows are drawn at random, and the one that covers the most open pairs is taken."""
    draws = random.Random(0)
    rows = ({name: draws.choice(values) for name, values in FEATURES.items()} for _ in range(20000))
    rows = list(filter(is_possible, rows))
    left = {pair for row in rows for pair in combinations(row.items(), 2)}
    while left:
        best = max(
            draws.sample(rows, 200),
            key=lambda r: len(left.intersection(combinations(r.items(), 2))),
        )
        if covered := left.intersection(combinations(best.items(), 2)):
            left -= covered
            yield best


def data_as(form, folder):
    def some_unanswerable(rows):
        return [rows[0] | {"qas": [q | {"is_impossible": True} for q in rows[0]["qas"]]}, *rows[1:]]

    for file in folder.glob("*/*") if form == "unanswerable" else ():
        edit(file, some_unanswerable)
    if form != "frames":
        return str(folder)
    return {s.name: {f.stem: pl.read_ndjson(f) for f in s.iterdir()} for s in folder.iterdir()}


@pytest.fixture(scope="module")
def models(toy_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("families")
    return {name: save_toy_model(folder / name, toy_files, name) for name in FEATURES["family"]}


@pytest.mark.parametrize("row", list(design()), ids=lambda row: "-".join(map(str, row.values())))
def test_predict_export_and_resume_agree_with_the_table(
    row, models, finished, toy_study, own_data, cli, tmp_path, no_plots
):
    study = {name: value for name, value in row.items() if name not in ("family", "outside")}
    test = own_data / (f"id_val/{row['holdout']}.jsonl" if row["holdout"] else "ood_test")
    domain, arm = (
        row["holdout"] or "fable",
        row["method"] + f"[holdout={row['holdout']}]" * bool(row["holdout"]),
    )
    study |= {
        "data": data_as(row["data"], own_data),
        "holdout": row["holdout"] and [row["holdout"]],
    }
    study |= {"model": models[row["family"]], "seeds": 3 if row["ensemble"] else 1}
    study |= {"plugins": [str(ROOT / "examples/lora.py")]} if row["method"] == "lora" else {}
    study |= {"support_size": 4, "inner_steps": 1} if "maml" in row["method"] else {}
    study["resources"] = {"cpus": 1}
    study["train"] = {"batch_size": 4, "lr": 0.01}
    if row["train.max_steps"]:
        LocalStudy(toy_study(**study), tmp_path / "runs").run(stop_at=("train", 3))
        assert list(tmp_path.glob("runs/store/checkpoint/*/record.json"))
    results = finished(**study)

    whole = LocalStudy(toy_study(**study | {"seeds": 1}), tmp_path / "whole").run()
    resumed, undisturbed = (
        {role: record.digest for role, record in run.stages.items()}
        for run in (results.entries[0], *whole.runs.values())
    )
    assert resumed == undisturbed

    cli("predict", "runs/toy", test, "--out", "p.json")
    predicted = json.loads((tmp_path / "p.json").read_text())
    # A run's bf16 is kept only where it is native.
    if row["precision"] == "fp32" or detect().native == "bf16":
        assert predicted == table_answers(results)
        if row["ensemble"]:
            cli("predict", "runs/toy", test, "--ensemble", "--out", "voted.json")
            voted = json.loads(cli("score", test, "voted.json", "--json"))["domains"][domain]["f1"]
            assert voted == pytest.approx(pl.read_csv("runs/toy/tables/ensembles.csv")[domain][0])

    apart = row["adapt.kind"] == "head" or (
        row["adapt.kind"] == "finetune" and row["adapt.per_domain"]
    )
    export = [
        "export",
        "runs/toy",
        arm,
        "--out",
        "stock",
        *(["--domain", domain] if apart else []),
    ]
    if row["head"] == "mlp":
        assert "this run's is an MLP" in cli(*export, expect=2)
    else:
        cli(*export)
        stock = stock_answers("stock", test if row["holdout"] else test / "fable.jsonl")
        answered = {name: a for name, a in table_answers(results).items() if a and name in stock}
        # The export is fp32, and in bf16 a near tie can fall the other way.
        assert len(answered.items() - stock.items()) <= (0 if row["precision"] == "fp32" else 3)

    if row["outside"]:
        (tmp_path / f"p{row['holdout'] or ''}.json").write_text(json.dumps(table_answers(results)))
        theirs = {"predictions": "p{holdout}.json" if row["holdout"] else "p.json", "fixed": True}
        both = finished(**study, arms={row["method"]: {}, "theirs": theirs}).answers
        given = both.filter(stage="adapted", split="ood_test", seed=0).partition_by("arm")
        assert given[0]["id", "answer"].equals(given[1]["id", "answer"])
        assert row["adapt.repeats"] > 1 or given[0]["f1"].equals(given[1]["f1"])


@pytest.mark.parametrize("method", [name for name, method in methods().items() if method.head])
def test_the_pairs_that_are_left_out_are_refused(method, toy_study, tmp_path):
    (other,) = set(FEATURES["head"]) - {methods()[method].head}
    with pytest.raises(InputError, match="always has head"):
        LocalStudy(toy_study(method=method, head=other), tmp_path)
