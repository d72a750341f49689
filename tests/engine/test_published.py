"""A published copy: it opens with no store, and a study goes on from it."""

import json
import shutil

import pytest
from polars.testing import assert_frame_equal

import harness
from harness.cli.report import report
from harness.errors import InputError
from harness.stages import code
from tests.support import row, write_rows

pytestmark = pytest.mark.usefixtures("no_plots")
ARMS = {"baseline": {"probes": True}, "kl": {"method": "friendly-kl"}}


@pytest.fixture
def lab(toy_study, own_data, tmp_path):
    """Runs a study in a folder of its own, with a store of its own."""

    def run(folder, stale="ask", **changes):
        study = toy_study(name="toy", data=str(own_data), seeds=2, arms=ARMS) | changes
        out, store = tmp_path / folder, tmp_path / f"{folder}-store"
        return harness.run(study, out, store=store, local=True, quiet=True, stale=stale)

    return run


@pytest.fixture
def publish(lab, tmp_path):
    def published(**changes):
        first = lab("first", **changes)
        report([first.folder], None, tmp_path / "copy")
        return first

    return published


def tables(folder):
    return {path.name: path.read_text() for path in folder.glob("tables/*.md")}


def trained(folder):
    return len(list(folder.glob("train/*/record.json")))


def test_it_gives_the_same_tables_and_intervals_without_its_store(publish, cli, tmp_path):
    first = publish(seeds=3, ensemble=True, adapt={"epochs": 1, "repeats": 2})
    expected, said = tables(first.folder), cli("compare", "first", "kl", "baseline")
    rows = first.answers.filter(stage="adapted", split="ood_test")
    for folder in ("first", "first-store", "data", "copy/tables"):
        shutil.rmtree(tmp_path / folder)
    cli("report", "copy")
    expected.pop("disagreements.md", None)
    assert tables(tmp_path / "copy") == expected
    assert cli("compare", "copy", "kl", "baseline") == said
    copy = harness.load_results(tmp_path / "copy")
    copied = copy.answers.filter(stage="adapted", split="ood_test")
    assert_frame_equal(*(frame.drop("answer", "question") for frame in (copied, rows)))
    assert harness.compare(copied, "kl", "baseline") == harness.compare(rows, "kl", "baseline")
    assert copy.questions["context"].is_null().all() and len(copy.curves)
    assert "has no text" in cli("show", "copy", "kl/0")
    assert "not published" in cli("export", "copy", "kl", expect=2)
    asked = write_rows(tmp_path / "asked.jsonl", [row("It is this.", "this")])
    assert "not published" in cli("predict", "copy", asked, "--arm=kl", "--out=a.json", expect=2)


def test_a_study_goes_on_from_it_as_if_it_had_its_store(publish, lab, tmp_path):
    publish()
    resumed, whole = lab("copy", seeds=3), lab("first", seeds=3)
    assert trained(tmp_path / "copy-store") == 2
    assert_frame_equal(resumed.scores, whole.scores)
    assert resumed.runs["looks"][0].to_list() == [2, 3]
    report([resumed.folder], None, tmp_path / "again")
    assert tables(tmp_path / "again")["differences.md"] == tables(whole.folder)["differences.md"]


def test_publishing_keeps_a_labmates_seeds_and_takes_a_renamed_arm(publish, lab, tmp_path):
    publish(arms={"a": {}})
    report([lab("first", arms={"b": {}}, seeds=3).folder], None, tmp_path / "copy")
    with pytest.raises(InputError, match=r"1 finished run that .* lacks \(b/2\)"):
        report([lab("first", arms={"b": {}}).folder], None, tmp_path / "copy")
    assert harness.load_results(tmp_path / "copy").runs["run"].to_list() == ["b/0", "b/1", "b/2"]


def test_a_search_and_a_sequential_design_go_on_too(publish, lab, tmp_path):
    arms = {"baseline": {}, "tuned": {"train.lr": {"log_uniform": [0.001, 0.1]}}}
    design = {"arms": arms, "search": {"runs": 3}, "seeds": {"max": 4}}
    first = publish(**design)
    assert_frame_equal(lab("copy", **design).scores, first.scores)
    assert not trained(tmp_path / "copy-store")


def test_another_version_of_transformers_does_not_matter(publish, lab, tmp_path, monkeypatch):
    publish()
    monkeypatch.setattr("transformers.configuration_utils.__version__", "5.99.0")
    assert lab("copy").runs["reused"].all()
    (config,) = (tmp_path / "copy-store").glob("encoder/*/*/config.json")
    assert json.loads(config.read_text())["transformers_version"] == "5.99.0"


def test_other_data_models_settings_and_code_are_not_pooled(
    publish, lab, toy_files, own_data, tmp_path, monkeypatch
):
    publish()
    with pytest.raises(InputError, match=r"runs of baseline had train.lr: 0.01, not 0.02"):
        lab("copy", train={"max_steps": 4, "batch_size": 8, "lr": 0.02})

    model = shutil.copytree(toy_files / "model", tmp_path / "model")
    (model / "config.json").write_text((model / "config.json").read_text() + "\n")
    with pytest.raises(InputError, match="had the model model@"):
        lab("copy", model=str(model))

    with monkeypatch.context() as patch:
        edited = code.Code({"harness/training/trainer.py": "edited"})
        patch.setattr("harness.stages.train.method_code", lambda _: edited)
        with pytest.raises(InputError, match=r"trainer.py changed since baseline, kl trained"):
            lab("copy")

    file = own_data / "ood_test/fable.jsonl"
    file.write_text("".join(file.read_text().splitlines(keepends=True)[1:]))
    with pytest.raises(InputError, match=r"other data in ood_test \(fable\)"):
        lab("copy")
    assert not trained(tmp_path / "copy-store")
    assert not lab("copy", stale="redo").runs["reused"].any()
