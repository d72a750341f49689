"""Figures that are known for real files and a public model."""

import gzip
import json

import pytest

from harness.data.questions import from_sources
from harness.data.sources import sources_of
from harness.data.spans import locate
from harness.model.encoder import PretrainedQA
from tests.support import BERT_TINY, LocalStudy, read_split, write_rows

SQUAD_MODEL = "distilbert/distilbert-base-cased-distilled-squad"


KNOWN_F1 = {
    1: {"duorc": 48.6, "race": 36.5, "relation_extraction": 74.1},
    2: {"duorc": 44.5, "race": 31.5, "relation_extraction": 71.6},
}


@pytest.mark.usefixtures("all_threads")
def test_a_public_squad_model_gets_its_known_scores(real_data, cli, monkeypatch):
    forward, logits = PretrainedQA.forward, {}

    def once(model, batch):
        """The two decoders read the same logits, which take minutes to compute."""
        if (key := batch.ids.numpy().tobytes()) not in logits:
            logits[key] = forward(model, batch)
        return logits[key]

    monkeypatch.setattr(PretrainedQA, "forward", once)
    data = real_data / "course/oodomain_val"
    for shortest, expected in KNOWN_F1.items():
        cli("predict", SQUAD_MODEL, data, "--out", "p.json", "--min-answer-tokens", shortest)
        domains = json.loads(cli("score", data, "p.json", "--json"))["domains"]
        assert {name: s["f1"] for name, s in domains.items()} == pytest.approx(expected, abs=1)


def test_every_duorc_span_is_found_even_after_its_context_is_stripped(real_data, tmp_path):
    file = real_data / "mrqa/DuoRC.jsonl.gz"
    counts = read_split(file, tmp_path / "a")[1]["DuoRC"]
    assert (counts.questions, counts.no_span, counts.repaired) == (1501, 0, 0)
    rows = [json.loads(line) for line in gzip.decompress(file.read_bytes()).splitlines()[1:]]
    stripped = write_rows(tmp_path / "s", [r | {"context": r["context"].strip()} for r in rows])
    moved = 0
    for before, after in zip(
        *(from_sources(sources_of(str(f), tmp_path)) for f in (file, stripped)), strict=True
    ):
        shift = len(before.context) - len(before.context.lstrip())
        span = locate(after.context, after.mentions)
        moved += span.start == locate(before.context, before.mentions).start - shift
    assert moved == 1501


def test_relation_extraction_leaks_are_found(real_data, tmp_path):
    train, val, test = (
        read_split(real_data / f"small/oodomain_{name}/relation_extraction", tmp_path / name)[0]
        for name in ("train", "val", "test")
    )
    assert len(test.leaked([train])) >= 64
    assert len(test.leaked([val])) >= 59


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
