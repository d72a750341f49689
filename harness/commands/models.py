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
from harness.qa.encoder import PretrainedQA, longest_input
from harness.qa.hardware import detect
from harness.qa.model import QAModel
from harness.qa.voting import vote
from harness.qa.windows import Ints, Windows
from harness.settings import OTHER_DOMAINS, Settings, Windowing
from harness.spec.fields import build
from harness.stages.bench import WEIGHTS, build_model, load_into
from harness.stages.fitted import Fitted
from harness.stages.pretrained import Pretrained, quiet_transformers
from harness.store.store import Damaged, Store


@dataclass(frozen=True)
class Choice:
    """Which of a study's models to take."""

    arm: str | None = None
    seed: int | None = None
    stage: str = "adapted"


@dataclass(frozen=True)
class StoredModel:
    model: QAModel
    """Its weights are not set yet."""
    fitted: Fitted
    store: Store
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
        if choice.stage == "zero_shot" and entry.settings.get("train.mix_ood"):
            raise InputError(f"{entry.run} trained on ood_train, so it has no zero-shot model.")
        adapted = {role: record for role, record in entry.stages.items() if record.kind == "adapt"}
        fitted = Fitted(entry.stages["train"], adapted if choice.stage == "adapted" else {})
        records = (fitted.trained, *fitted.adapted.values())
        if any(WEIGHTS not in record.files for record in records):
            raise InputError(
                f"{entry.run} diverged before its first checkpoint, so it has no model."
            )
        here = {"precision": hardware.precision("auto"), "compile": False}
        settings = build(Settings, entry.settings | here)
        try:
            encoder_folder = results.store.folder(entry.stages["encoder"])
            for record in records:
                results.store.folder(record)
        except Damaged:
            raise InputError(
                f"the weights of {entry.run} were freed or are damaged. `harness run --weights` "
                "makes them again."
            ) from None
        is_adapted = fitted.adapted or settings.train.mix_ood
        say(f"Using {entry.run}, {'adapted' if is_adapted else 'zero-shot'}.", stderr=True)
        model = build_model(encoder_folder, settings, seed, hardware.device)
        return cls(model, fitted, results.store, settings, encoder_folder)

    def spans(self, windows: Windows, shortest: int | None) -> Ints:
        own = self.fitted.domains
        strangers = set(windows.tokens.domains).difference(own)
        if own and strangers and OTHER_DOMAINS not in own:
            raise InputError(
                f"this run is adapted to each of {', '.join(own)}, but not to {min(strangers)}. "
                "Name the file after one of those, or take the model from before adaptation with "
                "--stage zero_shot."
            )
        shortest = shortest or self.settings.min_answer_tokens
        settings = replace(self.settings, min_answer_tokens=shortest)
        return self.fitted.predict(self.store, self.model, windows, settings, lambda _: None)


def predict(
    model: str, data: Path, out: Path, choice: Choice, shortest: int | None, ensemble: bool
) -> int:
    """Returns the number of questions answered."""
    is_study = Path(model, "study.json").is_file()
    if ensemble and (choice.seed is not None or not is_study):
        raise InputError("--ensemble takes every seed of a study's output folder, and no --seed.")
    sources = sources_of(str(data), Path())
    if out.is_dir() or any(out.resolve() == source.path.resolve() for source in sources):
        raise InputError(f"--out {out} must be a new file for the predictions.")
    with opened(sources) as (questions, _), tempfile.TemporaryDirectory() as scratch:
        ids, folder = unique_ids(questions, data), Path(scratch)

        def cut(tokenizer: Path, shape: Windowing) -> tuple[Corpus, Windows]:
            facts = write_tokens(questions, tokenizer / "tokenizer.json", folder)
            corpus = Corpus(questions, folder, facts)
            return corpus, Windows.cut(corpus.tokens, shape)

        if is_study:
            seeds = load_results(model).manifest.seeds if ensemble else (choice.seed,)
            members: list[list[str | None]] = []
            for seed in seeds:
                stored = StoredModel.load(Path(model), replace(choice, seed=seed))
                if not members:
                    corpus, windows = cut(stored.encoder_folder, stored.settings.windows)
                members.append(corpus.answers(stored.spans(windows, shortest)))
            answers = [given[vote(given)] for given in zip(*members, strict=True)]
        else:
            reader, shape = _pretrained_reader(Pretrained.find(model, Path()), folder)
            corpus, windows = cut(folder, shape)
            answers = corpus.answers(predict_spans(reader, windows, shortest or 1))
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
    own = stored.fitted.domains
    if own and domain is None:
        raise InputError(
            f"this run is adapted to each domain apart. Choose one with --domain "
            f"({', '.join(own)}), or take the model from before adaptation with --stage zero_shot."
        )
    if domain is not None and domain not in own:
        raise unknown("domain with weights of its own:", domain, own)
    stored.fitted.load(stored.store, stored.model, domain)
    model = Pretrained(str(stored.encoder_folder)).load("AutoModelForQuestionAnswering")
    load_into(model.base_model, dict(stored.model.encoder.model.named_parameters()))
    load_into(model.qa_outputs, dict(head.out.named_parameters()))
    with quiet_transformers():
        model.save_pretrained(out)
    for file in stored.encoder_folder.glob("tokenizer*"):
        shutil.copy(file, out)
