"""`harness score`: the F1 and EM of a file of predictions."""

from collections.abc import Mapping
from operator import not_
from pathlib import Path

import numpy as np
from pydantic import Field

from harness.data.predictions import check_same_questions, read_predictions, unique_ids
from harness.data.questions import opened, spanless
from harness.data.sources import sources_of
from harness.errors import InputError
from harness.model.languages import check_languages, languages_of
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
    missing = sum(name not in answers for name, has in zip(ids, labelled, strict=True) if has)
    return Scores(
        f1=f1,
        em=em,
        questions=labelled.sum(),
        missing=missing,
        domains=domains,
        languages=languages,
        **parts,
    )
