"""What a configuration's windows and decoder make of its data."""

from collections.abc import Iterator

import numpy as np

from harness.data.questions import spanless
from harness.errors import InputError
from harness.stages.context import RunContext, open_corpus
from harness.stages.run_spec import DataSummary, RunSpec
from harness.store.store import Store


def summarise(run: RunSpec, store: Store) -> DataSummary:
    context, unwindowed = RunContext(run, store), {}
    for split in {"id_train", "ood_train"} & run.inputs.questions.keys():
        windows = context.windows(split)
        has_span = np.flatnonzero(windows.tokens.answer[:, 0] >= 0)
        lost = np.setdiff1d(has_span, windows.trainable().question)
        counts = context.corpus(split).questions.count_by_domain(lost)
        unwindowed[split] = {domain: count for domain, count in counts.items() if count}
    adapt = run.settings.adapt
    domains = list(run.inputs.domains("ood_train")) if adapt.per_domain else [None]
    splits = [context.windows(split) for split in run.inputs.questions]
    assert run.inputs.head
    for windows in splits:
        windows.tokens.check_vocabulary(run.inputs.head.metadata.vocabulary, run.settings.model)
    summary = DataSummary(
        unwindowed=unwindowed,
        training_windows=len(context.training_windows) if run.trains else 0,
        training_domains=len(np.unique(context.training_windows.domain)) if run.trains else 0,
        adapt_windows={
            domain: len(context.adapt_windows(domain))
            for domain in (domains if adapt.kind == "finetune" else ())
        },
        splits_passages=any(windows.first.any() for windows in splits),
        types=frozenset(_types(run, store) if run.config.needs_types else ()),
        longest_question=max(int(windows.tokens.questions.lengths.max()) for windows in splits),
    )
    lacks_training = run.trains and not summary.training_windows
    if lacks_training or not all(summary.adapt_windows.values()):
        raise InputError(
            f"no answer of {'id_train' if lacks_training else 'ood_train'} is whole in "
            "any window, so there is nothing to train on. Raise windows.stride or windows.length."
        )
    if adapt.shots:
        usable = np.unique(context.windows("ood_train").trainable().question)
        for domain, count in context.corpus("ood_train").questions.count_by_domain(usable).items():
            if count < adapt.shots:
                raise InputError(
                    f"adapt.shots is {adapt.shots}, but {domain} has only {count} questions to "
                    "draw them from."
                )
    return summary


def _types(run: RunSpec, store: Store) -> Iterator[str]:
    for split in ("trec_train",) if run.inputs.typing else run.trained_splits:
        table = open_corpus(store, run.inputs.typing or run.inputs, split).questions.table
        domains = run.settings.train.domains if split == "id_train" else None
        for row in table.group_by(["domain", "type"]).aggregate([]).to_pylist():
            if not domains or row["domain"] in domains:
                yield row["type"]


def caveats_of(run: RunSpec, summary: DataSummary, store: Store) -> Iterator[str]:
    settings, split, head = run.settings, run.inputs.reported or "", run.inputs.head
    if head and head.metadata.is_trained:
        trained = f"{run.labels['model']} is already trained for QA"
        if run.inputs.keeps_head(settings):
            yield f"{trained}, and its span head is kept. `fresh_head: true` discards it."
        elif not settings.fresh_head:
            yield f"{trained}, but an MLP span head starts from random weights."
    if run.inputs.has_unanswerable(split) and not run.threshold_split("zero_shot"):
        before = " before adaptation" if run.threshold_split("adapted") else ""
        yield f"id_val has no unanswerable questions, so the no-answer threshold is 0{before}."
    if not (run.trains or run.fixed):
        yield f"{run.labels['model']} is not trained, so its zero-shot answers are random."
    for trained_split, counts in sorted(summary.unwindowed.items()):
        if listed := ", ".join(f"{count:,} in {domain}" for domain, count in counts.items()):
            yield (
                f"Answers of {trained_split} that are whole in no window count as having no span, "
                f"and are left out of training: {listed}. A larger windows.stride keeps them."
            )
    for name in run.inputs.questions:
        yield from spanless(run.inputs.domains(name), f"{name}/")
    corpus, limit = RunContext(run, store).corpus(split), settings.max_answer_tokens
    too_long = corpus.questions.count_by_domain(
        np.flatnonzero(np.ptp(corpus.tokens.answer, axis=1) >= limit)
    )
    sizes = run.inputs.domains(split)
    if shares := [f"{n:,} ({n / sizes[d].questions:.1%}) in {d}" for d, n in too_long.items() if n]:
        yield (
            f"Answers of {split} that have over {limit} tokens, which max_answer_tokens keeps a "
            f"model from giving: {', '.join(shares)}."
        )
