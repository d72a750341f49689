"""`harness predict`: a model's answers to the questions of a file."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from harness.analysis.results import Results, load_results
from harness.cli.console import say
from harness.cli.data import opened, unique_ids, write_predictions
from harness.cli.stored_model import Choice, open_run
from harness.data.sources import sources_of
from harness.data.tokens import Corpus, write_tokens
from harness.errors import InputError
from harness.model.decoding import predict_spans
from harness.model.encoder import PretrainedQA, longest_input
from harness.model.hardware import detect
from harness.model.pretrained import Pretrained
from harness.model.voting import FEWEST_VOTERS, vote
from harness.model.windows import Windows
from harness.settings import OTHER_DOMAINS, Windowing
from harness.stages.context import RunContext
from harness.stages.fitted import Fitted
from harness.store.ledger import RunEntry

Cut = Callable[[Path, Windowing], tuple[Corpus, Windows]]
"""The questions, by the tokenizer in a folder."""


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

        @cache
        def cut(tokenizer: Path, shape: Windowing) -> tuple[Corpus, Windows]:
            own = Path(tempfile.mkdtemp(dir=folder))
            corpus = Corpus(
                questions, own, write_tokens(questions, tokenizer / "tokenizer.json", own)
            )
            return corpus, Windows.cut(corpus.tokens, shape)

        if is_study:
            results = load_results(model)
            runs = _voters(results, choice) if ensemble else [choice.run(results)]
            members = [
                _answers(open_run(results, run, fitted), fitted, cut, shortest)
                for run in runs
                for fitted in [choice.fitted(run)]
            ]
            answers = [given[vote(given)] for given in zip(*members, strict=True)]
        else:
            reader, shape = _pretrained_reader(Pretrained.find(model, Path()), folder)
            corpus, windows = cut(folder, shape)
            answers = corpus.answers(predict_spans(reader, windows, shortest or 1))
    write_predictions({name: a or "" for name, a in zip(ids, answers, strict=True)}, out)
    return len(ids)


def _voters(results: Results, choice: Choice) -> list[RunEntry]:
    """As in the report's table, where a run that diverged without a model gives no answers."""
    runs = choice.runs(results)
    if len(runs) < FEWEST_VOTERS:
        raise InputError(
            f"--ensemble needs {FEWEST_VOTERS} finished seeds, and {runs[0].arm} has {len(runs)}."
        )
    if not (voters := [run for run in runs if choice.fitted(run).has_weights]):
        raise InputError(f"every run of {runs[0].arm} diverged before its first checkpoint.")
    return voters


def _answers(
    context: RunContext, fitted: Fitted, cut: Cut, shortest: int | None
) -> list[str | None]:
    settings, own = context.run.settings, fitted.domains
    settings = replace(settings, min_answer_tokens=shortest or settings.min_answer_tokens)
    if settings.min_answer_tokens > settings.max_answer_tokens:
        raise InputError(
            f"--min-answer-tokens is {shortest}, but this run's answers have at most "
            f"{settings.max_answer_tokens}."
        )
    corpus, windows = cut(context.store.folder(context.run.inputs.encoder), settings.windows)
    if own and OTHER_DOMAINS not in own and (others := sorted({*corpus.tokens.domains} - {*own})):
        say(
            f"It is adapted to each of {', '.join(own)}, so {', '.join(others)} gets the model "
            "from before adaptation. A file's name is its domain.",
            stderr=True,
        )
    context.run = replace(context.run, config=replace(context.run.config, settings=settings))
    return corpus.answers(fitted.predict(context, windows))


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
