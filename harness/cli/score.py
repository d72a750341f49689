"""`harness score`: the F1 and EM of a file of predictions."""

from collections.abc import Mapping
from operator import not_
from pathlib import Path

import numpy as np
from pydantic import Field

from harness.cli.console import say
from harness.data.predictions import check_same_questions, read_predictions, unique_ids
from harness.data.questions import opened, spanless
from harness.data.sources import sources_of
from harness.errors import InputError
from harness.model.languages import check_languages, languages_of, scoring_rules
from harness.notes import note
from harness.store.metadata import DomainScore


class Scores(DomainScore, frozen=True):
    """The mean over questions. A missing prediction scores 0."""

    missing: int
    domains: dict[str, DomainScore]
    languages: dict[str, str]
    answerable: dict[str, DomainScore] | None = Field(None, exclude_if=not_)
    unanswerable: dict[str, DomainScore] | None = Field(None, exclude_if=not_)


def score(
    data: Path,
    predictions: Path,
    language: str | Mapping[str, str] | None,
    unanswerable: bool = False,
) -> Scores:
    answers = read_predictions(predictions)
    with opened(sources_of(str(data), Path()), unanswerable=unanswerable) as (questions, counts):
        ids = unique_ids(questions, data)
        check_same_questions(answers, questions, f"{predictions} does not fit {data}")
        check_languages(language, counts)
        languages = languages_of({name: c.language for name, c in counts.items()}, language)
        scores = questions.score([answers.get(name) for name in ids], languages)
        domains, parts = questions.by_domain(scores), questions.by_answerability(scores)
    if not domains:
        raise InputError(f"{data} has no answers, so it cannot be scored.")
    if unlabelled := sorted(counts.keys() - domains.keys()):
        note(f"These have no answers, and are left out: {', '.join(unlabelled)}.")
    for text in spanless(counts):
        note(text)
    labelled = ~np.isnan(scores[:, 0])
    f1, em = scores[labelled].mean(axis=0).tolist()
    missing = sum(answers.get(name) is None for name, has in zip(ids, labelled, strict=True) if has)
    return Scores(
        f1=f1,
        em=em,
        questions=labelled.sum(),
        missing=missing,
        domains=domains,
        languages=languages,
        **parts,
    )


def print_scores(found: Scores, as_json: bool) -> None:
    if as_json:
        print(found.model_dump_json())
    else:
        domains = found.domains if len(found.domains) > 1 else {}
        parts = {"answerable": found.answerable, "unanswerable": found.unanswerable}
        apart = [(f"{d}, {part}", s) for part, own in parts.items() for d, s in (own or {}).items()]
        for name, s in [*domains.items(), *apart, ("all", found)]:
            say(f"{name}: F1 {s.f1:.2f}, EM {s.em:.2f} on {s.questions:,} questions")
        if found.languages:
            say(scoring_rules(found.languages))
    if found.missing:
        say(f"{found.missing:,} questions have no prediction, and score 0.", stderr=True)
