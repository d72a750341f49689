"""Every pair of features, in a seeded design: predict, export and resume match the table."""

import json
import random
from itertools import combinations, product
from typing import get_args

import polars as pl
import pytest

from harness.errors import InputError
from harness.methods.registry import methods
from harness.model.families import ADAPTERS
from harness.model.hardware import detect
from harness.settings import Adaptation, Precision, Settings
from harness.study.fields import settings_of
from tests.support import ROOT, LocalStudy, save_toy_model, stock_answers, table_answers

FEATURES = {
    "method": [*methods(), "lora"],
    "head": get_args(settings_of(Settings)["head"].annotation),
    "adapt.kind": get_args(Adaptation),
    "adapt.per_domain": [False, True],
    "adapt.repeats": [1, 2],
    "train.mix_ood": [0, 1],
    "train.average": [0, 0.5],
    "ensemble": [False, True],
    "family": [name for name in ADAPTERS if name != "xlm-roberta"],
    "precision": [name for name in get_args(Precision) if name not in ("auto", "fp16")],
}


def is_possible(row):
    needed = methods()[row["method"]].head if row["method"] in methods() else None
    return needed in (None, row["head"])


def design():
    """Rows are drawn at random, and the one that covers the most open pairs is taken."""
    draws = random.Random(0)
    rows = [dict(zip(FEATURES, values, strict=True)) for values in product(*FEATURES.values())]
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


@pytest.fixture(scope="module")
def models(toy_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("families")
    return {name: save_toy_model(folder / name, toy_files, name) for name in FEATURES["family"]}


@pytest.mark.parametrize("row", list(design()), ids=lambda row: "-".join(map(str, row.values())))
def test_predict_export_and_resume_agree_with_the_table(
    row, models, finished, toy_study, toy_files, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr("harness.report.files._plots", lambda d, _: {f.name: "" for f in d.figures})
    study = {name: value for name, value in row.items() if name != "family"}
    study |= {"model": models[row["family"]], "seeds": 3 if row["ensemble"] else 1}
    study |= {"plugins": [str(ROOT / "examples/lora.py")]} if row["method"] == "lora" else {}
    study |= {"support_size": 4, "inner_steps": 1} if "maml" in row["method"] else {}
    study["resources"] = {"cpus": 1}
    study["train"] = {"max_steps": 3, "batch_size": 4, "lr": 0.01}
    LocalStudy(toy_study(**study), tmp_path / "runs").run(stop_at=("train", 3))
    assert list(tmp_path.glob("runs/store/checkpoint/*/record.json"))
    results = finished(**study)

    whole = LocalStudy(toy_study(**study | {"seeds": 1}), tmp_path / "whole").run()
    resumed, undisturbed = (
        {role: record.digest for role, record in run.stages.items()}
        for run in (results.entries[0], *whole.runs.values())
    )
    assert resumed == undisturbed

    test = toy_files / "data/ood_test"
    cli("predict", "runs/toy", test, "--out", "p.json")
    predicted = json.loads((tmp_path / "p.json").read_text())
    # A run's bf16 is kept only where it is native.
    if row["precision"] == "fp32" or detect().native == "bf16":
        assert predicted == table_answers(results)
        if row["ensemble"]:
            cli("predict", "runs/toy", test, "--ensemble", "--out", "voted.json")
            voted = json.loads(cli("score", test, "voted.json", "--json"))["domains"]["fable"]["f1"]
            assert voted == pytest.approx(pl.read_csv("runs/toy/tables/ensembles.csv")["fable"][0])

    apart = row["adapt.kind"] == "head" or (
        row["adapt.kind"] == "finetune" and row["adapt.per_domain"]
    )
    export = [
        "export",
        "runs/toy",
        row["method"],
        "--out",
        "stock",
        *(["--domain", "fable"] if apart else []),
    ]
    if row["head"] == "mlp":
        assert "this run's is an MLP" in cli(*export, expect=2)
    else:
        cli(*export)
        same = stock_answers("stock", test / "fable.jsonl").items() & table_answers(results).items()
        # The export is fp32, and in bf16 a near tie can fall the other way.
        assert len(same) >= (10 if row["precision"] == "fp32" else 7)


@pytest.mark.parametrize("method", [name for name, method in methods().items() if method.head])
def test_the_pairs_that_are_left_out_are_refused(method, toy_study, tmp_path):
    (other,) = set(FEATURES["head"]) - {methods()[method].head}
    with pytest.raises(InputError, match="always has head"):
        LocalStudy(toy_study(method=method, head=other), tmp_path)
