"""Models as people bring them: trained for QA, of other families, or saved amiss."""

import json
import shutil

import pytest
import sentencepiece
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers.processors import TemplateProcessing

from harness.errors import InputError
from harness.model.batch import Batch
from harness.model.encoder import Encoder
from harness.model.hardware import CPU
from tests.support import (
    LocalStudy,
    save_toy_model,
    stock_answers,
    table_answers,
    toy_windows,
    write_study,
)

FAMILIES = ["bert", "distilbert", "roberta", "electra", "albert", "modernbert", "longformer"]
UNTOUCHED = {"precision": "fp32", "train": {"max_steps": 1, "lr": 1e-12}, "adapt": {"kind": "none"}}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_that_is_trained_for_qa_answers_in_a_study_as_it_does_alone(
    family, finished, toy_files, cli, tmp_path
):
    model = save_toy_model(tmp_path / "qa", toy_files, family, "AutoModelForQuestionAnswering")
    results = finished(model=model, arms={"kept": {}, "fresh": {"fresh_head": True}}, **UNTOUCHED)
    cli("predict", model, toy_files / "data/ood_test", "--out", "alone.json")
    alone = json.loads((tmp_path / "alone.json").read_text())
    kept, fresh = (
        table_answers(results, arm=arm).items() & alone.items() for arm in ("kept", "fresh")
    )
    # `predict` may use bf16, in which a near tie can fall the other way.
    assert len(fresh) < 10 < 26 <= len(kept)
    assert "its span head is kept" in results.manifest.caveats[0]


def test_plan_says_that_a_span_head_is_kept_or_cannot_be(toy_study, toy_files, cli, tmp_path):
    model = save_toy_model(tmp_path / "qa", toy_files, "bert", "AutoModelForQuestionAnswering")
    study = write_study(tmp_path, toy_study(model=model, arms={"baseline": {}, "maml-mlp": {}}))
    assert "its span head is kept" in (output := cli("plan", study))
    assert "an MLP span head starts from random weights" in output


def test_a_classifier_of_two_labels_has_no_span_head(toy_study, toy_files, tmp_path):
    model = save_toy_model(
        tmp_path / "m", toy_files, "modernbert", "AutoModelForTokenClassification"
    )
    assert not LocalStudy(toy_study(model=model), tmp_path).scheduler.manifest.caveats


@pytest.mark.parametrize(
    ("family", "more"),
    [
        *((family, {}) for family in FAMILIES),
        ("bert", {"type_vocab_size": 1}),
        ("bert", {"num_labels": 9}),
    ],
    ids=str,
)
def test_an_export_answers_as_its_run_did(family, more, finished, toy_files, cli, tmp_path):
    results = finished(
        model=save_toy_model(tmp_path / "m", toy_files, family, **more), precision="fp32"
    )
    cli("export", "runs/toy", "baseline", "--out", "exported")
    found = stock_answers("exported", toy_files / "data/ood_test/fable.jsonl")
    assert found == table_answers(results, domain="fable")


def test_modernberts_hidden_layers_take_the_dropout(toy_files, tmp_path):
    folder, batch = save_toy_model(tmp_path, toy_files, "modernbert"), Batch(toy_windows()[:4], CPU)
    for rate in (0, 0.5):
        encoder = Encoder.load(folder, dropout=rate, attention_dropout=0).train()
        assert torch.equal(encoder(batch)[-1], encoder(batch)[-1]) == (rate == 0)


def renamed_weights(folder):
    weights = load_file(folder / "model.safetensors")
    renamed = {f"backbone.{name}": weight for name, weight in weights.items()}
    save_file(renamed, folder / "model.safetensors", {"format": "pt"})


def cls_last(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer
    special = [("[SEP]", 3), ("[CLS]", 2)]
    tokenizer.post_processor = TemplateProcessing(
        "$A [SEP] [CLS]", "$A [SEP] $B [SEP] [CLS]", special
    )
    transformers.TokenizersBackend(tokenizer_object=tokenizer).save_pretrained(folder)


def added_token(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["is made"])
    tokenizer.save_pretrained(folder)


def lost_head(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"architectures": ["BertForQuestionAnswering"]})
    )


def own_code(folder):
    config = {"model_type": "mine", "auto_map": {"AutoConfig": "mine.C", "AutoModel": "mine.M"}}
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (renamed_weights, r"lacks 37 of its weights.*embeddings\.LayerNorm\.bias.*backbone\."),
        (cls_last, r"puts no \[CLS\] token first"),
        (added_token, "call `resize_token_embeddings`"),
        (lost_head, "its span head is missing"),
        (own_code, "needs code of its own"),
    ],
)
def test_a_model_that_would_train_amiss_is_refused(spoil, message, toy_study, toy_files, tmp_path):
    spoil(folder := shutil.copytree(toy_files / "model", tmp_path / "model"))
    with pytest.raises(InputError, match=message):
        LocalStudy(toy_study(model=folder), tmp_path)


def test_a_model_with_only_a_sentencepiece_file_loads(toy_study, toy_files, tmp_path):
    folder = tmp_path / "model"
    save_toy_model(folder, toy_files, "albert")
    for file in folder.glob("tokenizer*"):
        file.unlink()
    sentencepiece.SentencePieceTrainer.train(
        input=toy_files / "data/id_train/forum.jsonl",
        model_prefix=folder / "spiece",
        vocab_size=150,
        control_symbols=["[CLS]", "[SEP]", "[MASK]"],
        pad_id=3,
        minloglevel=2,
    )
    assert LocalStudy(toy_study(model=folder), tmp_path).run().runs["baseline/0"].status == "done"
