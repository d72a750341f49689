"""The question-type classifier."""

import polars as pl
import pytest

from tests.support import BERT_TINY, LocalStudy


def test_the_classifier_learns_trec(real_data, tmp_path):
    files = real_data / "small/oodomain_train", real_data / "small/oodomain_val/relation_extraction"
    study = {
        "data": {"id_train": files[0], "id_val": files[1]},
        "model": BERT_TINY,
        "method": "friendly-nll",
        "question_types": {"trec": real_data / "trec", "epochs": 2},
        "train": {"max_steps": 1},
        "seeds": 1,
    }
    facts = LocalStudy(study, tmp_path).run().runs["friendly-nll/0"].stages["classifier"].metadata
    assert facts.classes == ("ABBR", "DESC", "ENTY", "HUM", "LOC", "NUM")
    assert facts.questions == 500
    assert facts.accuracy > 88


def test_mixed_in_questions_get_their_types_from_the_classifier(real_data, tmp_path):
    small = real_data / "small"
    data = {
        "id_train": small / "oodomain_train/bioasq",
        "id_val": small / "oodomain_val/relation_extraction",
        "ood_train": small / "oodomain_train/relation_extraction",
    }
    study = {
        "data": data,
        "model": BERT_TINY,
        "method": "friendly-nll",
        "question_types": {"trec": real_data / "trec", "epochs": 0.05},
        "train": {"max_steps": 2, "mix_ood": 5},
        "adapt": {"kind": "none"},
        "seeds": 1,
    }
    run = LocalStudy(study, tmp_path).run().runs["friendly-nll/0"]
    assert run.status == "done"
    assert {"types/ood_train", "probe"} <= run.stages.keys()


def test_types_come_from_one_shared_classifier_when_the_data_has_none(
    toy_study, own_data, types_in_trec_only, tmp_path
):
    truth = types_in_trec_only
    typing = {"trec": tmp_path, "lr": 0.01, "epochs": 15}
    arms = {"baseline": {}, "friendly-kl": {}, "friendly-nll": {}}
    study = LocalStudy(toy_study(data=own_data, question_types=typing, arms=arms), tmp_path).run()
    assert study.stored("classifier") == 1
    assert "classifier" not in study.runs["baseline/0"].stages
    stages = study.runs["friendly-kl/0"].stages
    assert stages["classifier"].metadata.accuracy == 100
    types = pl.read_parquet(study.store.path(stages["types/ood_test"], "types.parquet"))
    assert dict(types["id", "type"].rows()).items() <= {i: t for (i, _), t in truth.items()}.items()
    guesses = pl.read_parquet(study.store.path(stages["probe"], "guesses.parquet"))
    assert len(guesses) == 30
    assert guesses["confidence"].is_between(1 / 6, 1).all()
    probe = stages["probe"].metadata.probes["domain"]
    assert probe.accuracy > probe.majority == pytest.approx(100 / 3)
