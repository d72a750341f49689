"""What earlier releases stored must open whole. Never regenerate a released fixture."""

import shutil
from pathlib import Path

import optuna
import polars as pl
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from polars.testing import assert_frame_equal

import harness
from harness.store.records import is_bulky


def test_a_version_1_study_opens_and_reports(cli, tmp_path):
    """The fixture is a toy encoder's study on a slice of the demo corpus, without its weights."""
    shutil.copytree(Path(__file__).parents[1] / "stored/v1", tmp_path, dirs_exist_ok=True)
    expected = pl.read_csv("expected.csv")
    assert "finished." in cli("status", "out")
    assert "friendly-kl" in cli("report", "out")
    results = harness.load_results("out")
    assert_frame_equal(results.scores.select(expected.columns), expected)
    groups = ["run", "stage", "split", "domain"]
    from_answers = results.answers.group_by(groups).agg(pl.mean("f1", "em"))
    assert_frame_equal(from_answers, expected.select(from_answers.columns), check_row_order=False)
    assert len(results.curves) and len(results.questions)
    for record in (record for entry in results.entries for record in entry.stages.values()):
        assert results.source.store.find(record.kind, record.key) == record
        assert all(
            results.source.store.path(record, f).is_file() for f in record.files if not is_bulky(f)
        )
    journal = JournalStorage(JournalFileBackend("out/search.journal"))
    assert len(optuna.load_study(study_name=None, storage=journal).trials) == 2


def test_a_published_copy_of_version_1_opens_and_reports(cli, tmp_path):
    """The fixture is that same study."""
    stored = Path(__file__).parents[1] / "stored"
    shutil.copytree(stored / "published-1", tmp_path / "copy")
    expected = pl.read_csv(stored / "v1/expected.csv")
    assert "friendly-kl" in cli("report", "copy")
    answers = harness.load_results("copy").answers
    means = answers.group_by("run", "stage", "split", "domain").agg(pl.mean("f1", "em"))
    assert_frame_equal(means, expected.select(means.columns), check_row_order=False)
