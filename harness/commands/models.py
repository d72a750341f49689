"""`harness predict` and `harness export`: using a model outside its study."""

import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from harness.analysis.findings import Findings
from harness.analysis.results import load_results
from harness.commands.console import say
from harness.commands.data import opened, unique_ids, write_predictions
from harness.data.sources import sources_of
from harness.data.tokens import Corpus, write_tokens
from harness.errors import InputError, unknown
from harness.qa.decoding import predict_spans
from harness.qa.encoder import PretrainedQA
from harness.qa.hardware import detect
from harness.qa.model import QAModel
from harness.qa.windows import Ints, Windows
from harness.settings import OTHER_DOMAINS, Settings, Windowing
from harness.spec.fields import build
from harness.stages.bench import WEIGHTS, build_model, load_into, load_weights, weights_under
from harness.stages.pretrained import Pretrained, longest_input, quiet_transformers
from harness.stages.score import Heads, adapted_heads, predict_by_domain, weights_of
from harness.store.store import Damaged


@dataclass(frozen=True)
class Choice:
    """Which of a study's models to take."""

    arm: str | None = None
    seed: int | None = None
    stage: str = "adapted"


@dataclass(frozen=True)
class StoredModel:
    model: QAModel
    heads: Heads
    settings: Settings
    encoder_folder: Path

    @classmethod
    def load(cls, folder: Path, choice: Choice) -> "StoredModel":
        results, hardware = load_results(folder), detect()
        arms = [arm.name for arm in results.manifest.arms]
        arm = choice.arm or arms[0]
        if choice.arm is None and len(arms) > 1:
            raise InputError(f"say which arm with --arm: {', '.join(arms)}.")
        if arm not in arms:
            arm = Findings(results).resolve(arm)
            say(
                f"{arm} is the grid's best point on {results.manifest.selection_split}.",
                stderr=True,
            )
        seed = results.manifest.seeds[0] if choice.seed is None else choice.seed
        entry = next((e for e in results.entries if (e.arm, e.seed) == (arm, seed)), None)
        if entry is None or entry.status not in ("done", "diverged"):
            raise InputError(f"{folder} has no finished run of {arm} on seed {seed}.")
        adapted = entry.stages.get("adapt") if choice.stage == "adapted" else None
        weights = weights_of(entry.stages["train"], adapted)
        if WEIGHTS not in weights.files:
            raise InputError(
                f"{entry.run} diverged before its first checkpoint, so it has no model."
            )
        settings = build(Settings, entry.settings | {"precision": hardware.precision("auto")})
        try:
            encoder_folder = results.store.folder(entry.stages["encoder"])
            model = build_model(encoder_folder, settings, seed, hardware.device)
            load_into(model, weights_under("model", load_weights(results.store, weights)))
            heads = adapted_heads(results.store, adapted)
        except Damaged:
            raise InputError(
                f"the weights of {entry.run} were freed or are damaged. `harness run --weights` "
                "makes them again."
            ) from None
        say(f"Using {entry.run}, {'adapted' if adapted else 'zero-shot'}.", stderr=True)
        return cls(model, heads, settings, encoder_folder)


def predict(model: str, data: Path, out: Path, choice: Choice, shortest: int | None) -> int:
    """Returns the number of questions answered."""
    sources = sources_of(str(data), Path())
    if out.is_dir() or any(out.resolve() == source.path.resolve() for source in sources):
        raise InputError(f"--out {out} must be a new file for the predictions.")
    with opened(sources) as (questions, _), tempfile.TemporaryDirectory() as scratch:
        ids, folder = unique_ids(questions, data), Path(scratch)

        def cut(tokenizer: Path, shape: Windowing) -> tuple[Corpus, Windows]:
            facts = write_tokens(questions, tokenizer / "tokenizer.json", folder)
            corpus = Corpus(questions, folder, facts)
            return corpus, Windows.cut(corpus.tokens, shape)

        spans: Ints
        if Path(model, "study.json").is_file():
            stored = StoredModel.load(Path(model), choice)
            settings = stored.settings
            settings = replace(settings, min_answer_tokens=shortest or settings.min_answer_tokens)
            corpus, windows = cut(stored.encoder_folder, settings.windows)
            strangers = set(corpus.tokens.domains) - stored.heads.keys()
            if stored.heads and strangers and OTHER_DOMAINS not in stored.heads:
                raise InputError(
                    f"this run has an adapted head for {', '.join(stored.heads)}, but none for "
                    f"{min(strangers)}. Name the file after one of those, or take the shared "
                    "head with --stage zero_shot."
                )
            spans = predict_by_domain(stored.model, stored.heads, windows, settings, lambda _: None)
        else:
            reader, shape = _pretrained_reader(Pretrained.find(model, Path()), folder)
            corpus, windows = cut(folder, shape)
            spans = predict_spans(reader, windows, shortest or 1)
        answers = corpus.answers(spans)
    write_predictions({name: a or "" for name, a in zip(ids, answers, strict=True)}, out)
    return len(ids)


def _pretrained_reader(
    source: Pretrained, tokenizer_folder: Path
) -> tuple[PretrainedQA, Windowing]:
    model, loading = source.load(
        "AutoModelForQuestionAnswering", dtype="float32", output_loading_info=True
    )
    if any(not name.startswith(model.base_model_prefix) for name in loading["missing_keys"]):
        raise InputError(f"{source.name} has no trained span head, so its answers would be random.")
    source.save_tokenizer(tokenizer_folder)
    hardware, length = detect(), min(Windowing.length, longest_input(model))
    shape = Windowing(length=length, stride=length // 3, question_tokens=length // 6)
    return PretrainedQA(model.to(hardware.device), hardware.precision("auto")), shape


def export(folder: Path, choice: Choice, domain: str | None, out: Path) -> None:
    """Write a folder that `AutoModelForQuestionAnswering` loads."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists already. Choose another --out.")
    stored = StoredModel.load(folder, choice)
    head = stored.model.head
    if head.hidden:
        raise InputError(
            "transformers' QA models have a linear span head, and this run's is an MLP. "
            "`harness predict` can use it."
        )
    if stored.heads and domain is None:
        raise InputError(
            f"this run has a head for each domain. Choose one with --domain "
            f"({', '.join(stored.heads)}), or take the shared head with --stage zero_shot."
        )
    if domain is not None:
        if domain not in stored.heads:
            raise unknown("domain with a head of its own:", domain, stored.heads)
        load_into(head, stored.heads[domain])
    model = Pretrained(str(stored.encoder_folder)).load("AutoModelForQuestionAnswering")
    load_into(model.base_model, dict(stored.model.encoder.model.named_parameters()))
    load_into(model.qa_outputs, dict(head.out.named_parameters()))
    with quiet_transformers():
        model.save_pretrained(out)
    for file in stored.encoder_folder.glob("tokenizer*"):
        shutil.copy(file, out)
