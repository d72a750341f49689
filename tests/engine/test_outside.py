"""Arms that do not train here: files of predictions, and models as they are."""

import json
import subprocess
import sys

import pytest

import harness
from harness.analysis.findings import Findings
from harness.errors import InputError
from tests.support import LocalStudy, save_toy_model, stock_answers, table_answers, write_study

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture
def predict(toy_files, tmp_path):
    """Writes predictions for a split that are right but for every nth question."""

    def write(name, every, split="ood_test", keep=slice(None)):
        files = sorted((toy_files / "data" / split).iterdir())
        rows = (json.loads(line) for file in files for line in file.read_text().splitlines())
        asked = [question for row in rows for question in row["qas"]][keep]
        answers = {
            q["id"]: "wrong" if n % every == 0 else q["answers"][0]["text"]
            for n, q in enumerate(asked)
        }
        (tmp_path / name).write_text(json.dumps(answers))
        return str(tmp_path / name)

    return write


def test_a_study_of_predictions_needs_no_model_and_no_ray(predict, toy_files, tmp_path):
    for seed, every in {13: 5, 42: 10, 7: 30}.items():
        predict(f"new-{seed}.json", every)
    arms = {"old": {"predictions": predict("old.json", 2), "fixed": True}}
    arms["new"] = {"predictions": "new-{seed}.json"}
    write_study(tmp_path, {"data": toy_files / "data", "arms": arms})
    code = "import sys, harness; harness.run('study.yaml')\n"
    code += "assert not {'ray', 'transformers'} & {*sys.modules}"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0
    results = harness.load_results(tmp_path / "runs/study")
    found = harness.compare(results.answers.filter(stage="adapted", split="ood_test"), "new", "old")
    assert found.seeds == (7, 13, 42)
    assert found.difference == pytest.approx(100 * (15 - (6 + 3 + 1) / 3) / 30)
    assert found == Findings(results).comparisons["new"]


def test_predictions_stand_beside_trained_arms_in_every_view(predict, finished, cli, tmp_path):
    for seed in (5, 6):
        predict(f"theirs-{seed}.json", seed)
    arms = {"baseline": {}, "theirs": {"predictions": str(tmp_path / "theirs-{seed}.json")}}
    results = finished(seeds={"max": 4}, arms=arms, ensemble=False)
    assert Findings(results).comparisons["theirs"].runs == "2 and 3"
    assert "unpaired" in cli("compare", "runs/toy", "theirs", "baseline")
    assert "has no model" in cli("export", "runs/toy", "theirs", expect=2)
    cli("report", "runs/toy", "--publish", "public")
    assert str(tmp_path) not in (tmp_path / "public/report.md").read_text()


@pytest.mark.parametrize(
    ("written", "arm", "message"),
    [
        ({"split": "ood_val"}, {}, "right split"),
        ({"keep": slice(25)}, {}, "no prediction for 5 of the 10"),
        ({}, {"train.lr": 0.1}, "train.lr cannot take effect"),
        ({}, {"predictions": "absent-{seed}.json"}, "no file is named like"),
        ({}, {"predictions": None, "fixed": True}, "for an arm of predictions"),
    ],
)
def test_predictions_that_would_mislead_are_refused(
    written, arm, message, predict, toy_study, tmp_path
):
    arms = {"theirs": {"predictions": predict("p.json", 3, **written)} | arm}
    with pytest.raises(InputError, match=message):
        LocalStudy(toy_study(arms=arms), tmp_path)


def test_copies_of_one_file_are_no_seeds(predict, toy_study, tmp_path):
    names = [predict(f"p{seed}.json", 3) for seed in (1, 2)]
    with pytest.raises(InputError, match="fixed: true"):
        LocalStudy(toy_study(predictions=names[0].replace("p1", "p{seed}")), tmp_path)


@pytest.fixture
def public(toy_files, tmp_path):
    model = save_toy_model(
        tmp_path / "public", toy_files, "distilbert", "AutoModelForQuestionAnswering"
    )
    return {"model": model, "train": {"max_steps": 0}, "precision": "fp32"}


def test_a_model_as_it_is_runs_once_and_gives_its_stock_answers(public, finished, toy_files):
    fable = toy_files / "data/ood_test/fable.jsonl"
    results = finished(**public, data={"ood_test": str(fable)}, seeds=3, adapt={})
    assert len(results.entries) == 1
    assert table_answers(results) == stock_answers(public["model"], fable)


def test_it_is_a_constant_until_it_is_adapted(public, finished):
    results = finished(seeds=2, arms={"baseline": {}, "public": public})
    tests = [Findings(results, s).comparisons["public"].test for s in ("zero_shot", "adapted")]
    assert tests == ["constant", "paired"]
    runs = [entry.stages for entry in results.entries if entry.arm == "public"]
    assert [len({run[role].key for run in runs}) for role in ("train", "adapt")] == [1, 2]


@pytest.mark.parametrize(
    ("study", "message"),
    [({"adapt": {"kind": "none"}}, "would be random"), ({"method": "adversarial"}, "cannot take")],
)
def test_no_training_is_refused_where_it_means_nothing(study, message, toy_study, tmp_path):
    with pytest.raises(InputError, match=message):
        LocalStudy(toy_study(train={"max_steps": 0}, **study), tmp_path)
