"""Running studies again on a store that release 0.1.0 wrote. Never regenerate the archive.

It holds two toy studies with their data, models and weights: one that was right, and one with an
arm for each kind of result that was wrong.
"""

import tarfile

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import harness
from tests.support import ROOT


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(ROOT / "tests/stored/0.1.0-studies.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["right", "wrong"])
def test_it_reports_the_same_scores(name, cli):
    before = pl.read_parquet(f"runs/{name}/scores.parquet")
    cli("report", f"runs/{name}")
    assert_frame_equal(pl.read_parquet(f"runs/{name}/scores.parquet"), before)


def test_what_was_right_is_not_trained_again_even_with_its_weights_freed(cli, monkeypatch):
    monkeypatch.setattr("harness.training.trainer.Trainer.step", None)
    before = pl.read_parquet("runs/right/scores.parquet")
    cli("gc", "--yes")
    assert "Everything is stored" in cli("plan", "right.yaml")
    results = harness.run("right.yaml", quiet=True)
    assert results.runs["reused"].all()
    assert_frame_equal(results.scores, before)


def test_its_weights_still_answer_and_new_seeds_pool_with_its_own(cli, tmp_path):
    cli("predict", "runs/right", "data/ood_test", "--arm", "maml-mlp", "--out", "p.json")
    cli("export", "runs/right", "group-dro")
    output = cli("run", "right.yaml", "--local", "--set", "seeds=2")
    assert "differ in code" not in output
    reused = (
        harness.load_results("runs/right")
        .runs.filter(search=False)
        .group_by("seed")
        .agg(pl.mean("reused"))
    )
    assert dict(reused.rows()) == {0: 1, 1: 0}


def test_a_plug_in_that_was_edited_since_is_asked_about(tmp_path):
    plugin = tmp_path / "group_dro.py"
    plugin.write_text(plugin.read_text().replace("+=", "-="))
    with pytest.raises(harness.InputError, match=r"group_dro\.py changed since group-dro trained"):
        harness.run("right.yaml", quiet=True)


def test_what_was_wrong_is_computed_again_with_the_reason(cli, capsys):
    def digests(role):
        return {e.arm: e.stages[role].digest for e in harness.load_results("runs/wrong").entries}

    trained, scored = digests("train"), digests("adapted/ood_test")
    planned = cli("plan", "wrong.yaml")
    harness.run("wrong.yaml", local=True)
    for told in (planned, capsys.readouterr().err):
        for reason in (
            "the span head of a model that is trained for QA is now kept",
            "what hooked changes in the model now holds in every stage",
            "id_train is now read differently (labelled in row-per-answer: 2 then, 1 now",
            "answers of id_train that are whole in no window are now left out",
            "the choice of checkpoint now follows a raised max_answer_tokens",
            *(["ood_test is now scored by the rules of its languages"] if told is planned else []),
        ):
            assert f"computed again: {reason}" in told
    runs = harness.load_results("runs/wrong").runs
    assert runs.filter("reused")["arm"].to_list() == ["chinese"]
    assert digests("train")["chinese"] == trained["chinese"]
    assert digests("adapted/ood_test")["chinese"] != scored["chinese"]
    assert harness.run("wrong.yaml", quiet=True).runs["reused"].all()
