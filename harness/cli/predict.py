"""`harness predict`: a model's answers to the questions of a file."""

import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from harness.analysis.results import Results, load_results
from harness.analysis.voting import FEWEST_VOTERS, vote
from harness.cli.console import say
from harness.cli.stored_model import Choice, open_run
from harness.data.abstention import abstaining
from harness.data.predictions import holds_predictions, unique_ids, write_predictions
from harness.data.questions import opened
from harness.data.sources import sources_of
from harness.data.tokens import Corpus, write_tokens
from harness.errors import InputError
from harness.model.decoding import predict_spans
from harness.model.encoder import PretrainedQA, longest_input, vocabulary_size
from harness.model.hardware import detect
from harness.model.languages import languages_of
from harness.model.pretrained import Pretrained
from harness.model.windows import Windows
from harness.notes import note
from harness.settings import OTHER_DOMAINS, Settings, Windowing
from harness.stages.context import RunContext
from harness.stages.fitted import Fitted
from harness.store.entries import RunEntry
from harness.store.ledger import Ledger
from harness.study.fields import build

Cut = Callable[[Path, Windowing], tuple[Corpus, Windows]]
"""The questions, by the tokenizer in a folder."""
Lengths = tuple[int | None, int | None]
"""The shortest answer and the longest, where the user has given them."""


def predict(
    model: str, data: Path, out: Path, choice: Choice, lengths: Lengths, ensemble: bool
) -> int:
    """Returns the number of questions answered."""
    is_study = Ledger(model).files[0].is_file()
    if ensemble and (choice.seed is not None or not is_study):
        raise InputError("--ensemble takes every seed of a study's output folder, and no --seed.")
    sources = sources_of(str(data), Path())
    if out.exists() and not holds_predictions(out):
        raise InputError(f"--out {out} is not a file of predictions, and would be overwritten.")
    with (
        opened(sources, needs_answers=False, unanswerable=True) as (questions, counts),
        tempfile.TemporaryDirectory() as scratch,
    ):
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
                _answers(
                    open_run(results, run, fitted), fitted, cut, lengths, choice.threshold(run)
                )
                for run in runs
                for fitted in [choice.fitted(run)]
            ]
            found = {domain: own.language for domain, own in counts.items()}
            languages = questions.languages(
                languages_of(found, build(Settings, runs[0].settings).language)
            )
            answers = [
                given[vote(given, code)] for code, *given in zip(languages, *members, strict=True)
            ]
        else:
            if questions.unanswerable.any():
                note("A model alone has no threshold, so it always answers. A study chooses one.")
            reader, shape = _pretrained_reader(Pretrained.find(model, Path()), folder)
            corpus, windows = cut(folder, shape)
            corpus.tokens.check_vocabulary(vocabulary_size(reader.model), model)
            answers = corpus.answers(
                predict_spans(
                    reader,
                    windows,
                    *_limits(lengths, Settings.min_answer_tokens, Settings.max_answer_tokens),
                )
            )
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


def _limits(asked: Lengths, shortest: int, longest: int) -> tuple[int, int]:
    shortest, longest = asked[0] or shortest, asked[1] or longest
    if shortest > longest:
        raise InputError(
            f"the shortest answer is {shortest} tokens, but answers have at most {longest}. Give "
            "both --min-answer-tokens and --max-answer-tokens."
        )
    return shortest, longest


def _answers(
    context: RunContext, fitted: Fitted, cut: Cut, lengths: Lengths, threshold: float | None
) -> list[str | None]:
    settings, own = context.run.settings, fitted.domains
    limits = _limits(lengths, settings.min_answer_tokens, settings.max_answer_tokens)
    corpus, windows = cut(context.store.folder(context.run.inputs.encoder), settings.windows)
    if own and OTHER_DOMAINS not in own and (others := sorted({*corpus.tokens.domains} - {*own})):
        say(
            f"It is adapted to each of {', '.join(own)}, so {', '.join(others)} gets the model "
            "from before adaptation. A file's name is its domain.",
            stderr=True,
        )
    found = fitted.predict(context, windows, limits)
    answers = corpus.answers(found.spans)
    return (
        answers
        if threshold is None
        else abstaining(corpus.questions, answers, found.margins, threshold)
    )


def _pretrained_reader(
    source: Pretrained, tokenizer_folder: Path
) -> tuple[PretrainedQA, Windowing]:
    model, is_trained = source.load_for_qa()
    if not is_trained:
        raise InputError(f"{source.name} has no trained span head, so its answers would be random.")
    source.save_tokenizer(tokenizer_folder)
    hardware, length = detect(), min(Windowing.length, longest_input(model))
    shape = Windowing(length=length, stride=length // 3, question_tokens=length // 6)
    return PretrainedQA(model.to(hardware.device), hardware.precision("auto")), shape
