"""A split's questions and passages as two Arrow files."""

import json
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from harness.data.readers import Question, from_sources
from harness.data.sources import Source
from harness.data.spans import Span, locate
from harness.errors import InputError
from harness.model.languages import domain_language, row_language, unspaced_language
from harness.model.metrics import ENGLISH, MIXED, NO_ANSWER, score_answer, score_answer_or_none
from harness.model.windows import UNANSWERABLE, Floats, Ints
from harness.store.metadata import DomainCounts, DomainScore

_QUESTIONS = pa.schema(
    {
        "id": pa.string(),
        "domain": pa.string(),
        "passage": pa.int32(),
        "question": pa.string(),
        "answers": pa.list_(pa.string()),
        "answer_start": pa.int32(),
        "answer_end": pa.int32(),
        "type": pa.string(),
        "pair": pa.uint64(),
    }
)
_LANGUAGES = "languages.json"
_PASSAGES = pa.schema({"context": pa.large_string()})


class _Writer:
    """Writes rows a batch at a time, so that memory does not grow with the file."""

    def __init__(self, path: Path, schema: pa.Schema, batch: int) -> None:
        self._file, self._schema, self._batch = pa.ipc.new_file(str(path), schema), schema, batch
        self._rows: list[tuple[object, ...]] = []

    def add(self, *row: object) -> None:
        self._rows.append(row)
        if len(self._rows) == self._batch:
            self._flush()

    def _flush(self) -> None:
        if self._rows:
            self._file.write(pa.record_batch(list(zip(*self._rows, strict=True)), self._schema))
        self._rows = []

    def __enter__(self) -> "_Writer":
        return self

    def __exit__(self, *_: object) -> None:
        self._flush()
        self._file.close()


@dataclass(slots=True)
class _Row:
    """A question without its context, which is written as soon as it is met."""

    id: str
    domain: str
    passage: int
    text: str
    answers: list[str]
    span: Span | None
    type: str | None
    pair: int
    language: str | None

    def cells(self) -> tuple[object, ...]:
        absent = UNANSWERABLE if self.answers == [NO_ANSWER] else -1
        start, end, _ = self.span or (absent, absent, False)
        asked = self.id, self.domain, self.passage, self.text
        return *asked, self.answers, start, end, self.type, self.pair


def write_questions(questions: Iterable[Question], folder: Path) -> dict[str, DomainCounts]:
    """Write `questions.arrow` and `passages.arrow`. Returns each domain's counts."""
    with _Writer(folder / "passages.arrow", _PASSAGES, 1024) as passage_file:
        rows = _merged(questions, passage_file)
    by_domain = defaultdict(list)
    with _Writer(folder / "questions.arrow", _QUESTIONS, 16384) as question_file:
        for row in rows:
            question_file.add(*row.cells())
            by_domain[row.domain].append(row)
    counts = {
        domain: DomainCounts(
            questions=len(own),
            passages=len({row.passage for row in own}),
            labelled=sum(bool(row.answers) for row in own),
            typed=sum(row.type is not None for row in own),
            repaired=sum(row.span.repaired for row in own if row.span),
            no_span=sum(row.span is None for row in own if any(row.answers)),
            language=domain_language(Counter(row.language for row in own)),
        )
        for domain, own in sorted(by_domain.items())
    }
    for domain, own in by_domain.items():
        # Left unset otherwise, so that it is in no other data's digest.
        if count := sum(row.answers == [NO_ANSWER] for row in own):
            counts[domain] = counts[domain].model_copy(update={"unanswerable": count})
    if any(own.language == MIXED for own in counts.values()):
        (folder / _LANGUAGES).write_text(json.dumps([row.language or ENGLISH for row in rows]))
    return counts


def _merged(questions: Iterable[Question], passage_file: _Writer) -> list[_Row]:
    """Labelled rows with one id, or none, that ask the same of one passage are one question."""
    rows: dict[tuple[str, str], _Row] = {}
    asked: dict[object, _Row] = {}
    passages: dict[tuple[str, int], int] = {}
    numbers: Counter[str] = Counter()
    context, exact, loose, script = None, 0, 0, None
    for q in questions:
        domain = q.domain or ""
        numbers[domain] += 1
        name = q.id or f"{domain}-{numbers[domain]}"
        try:
            if q.context != context:
                context, script = q.context, unspaced_language(q.context)
                exact, loose = xxhash.xxh3_128_intdigest(context.encode()), _hash(context)
            pair = _hash(q.text, loose)
            "".join([name, domain, q.type or "", *q.answers]).encode()
        except UnicodeEncodeError:
            raise InputError(f"{q.place}: the text holds half of a surrogate pair.") from None
        if (domain, exact) not in passages:
            passages[domain, exact] = len(passages)
            passage_file.add(context)
        passage, span = passages[domain, exact], locate(q.context, q.mentions)
        identity = passage, q.text, q.id, q.other_id
        if q.answers and (same := asked.get(identity)):
            if (NO_ANSWER in same.answers) != (NO_ANSWER in q.answers):
                raise InputError(f"{q.place}: {q.text!r} is both answerable and unanswerable.")
            same.answers = list(dict.fromkeys(same.answers + q.answers))
            same.span = same.span or span
        elif (domain, name) in rows:
            raise InputError(f"{q.place}: the id {name!r} is used twice in {domain}.")
        else:
            language = row_language(q.language, script)
            row = _Row(name, domain, passage, q.text, q.answers, span, q.type, pair, language)
            rows[domain, name] = asked[identity] = row
    return list(rows.values())


def comparable(text: str) -> str:
    """Equal for texts that differ only in case and spacing."""
    return " ".join(text.lower().split())


def _hash(text: str, seed: int = 0) -> int:
    return xxhash.xxh3_64_intdigest(comparable(text).encode(), seed)


@dataclass(frozen=True)
class Questions:
    """The files that `write_questions` made, memory-mapped."""

    table: pa.Table
    passages: pa.Table
    own_languages: Sequence[str] = ()
    """Each question's, where a domain has several."""

    @classmethod
    def open(cls, folder: Path) -> "Questions":
        files = (pa.memory_map(str(folder / f"{name}.arrow")) for name in ("questions", "passages"))
        table, passages = (pa.ipc.open_file(file).read_all() for file in files)
        mixed = folder / _LANGUAGES
        return cls(table, passages, json.loads(mixed.read_bytes()) if mixed.exists() else ())

    def write_domains(self, domains: Sequence[str], folder: Path) -> None:
        """Write these domains' questions and passages, as `write_questions` does."""
        domain, names = self.domains
        rows = np.flatnonzero(np.isin(names, domains)[domain])
        kept, passage = np.unique(self.numbers("passage")[rows], return_inverse=True)
        place = _QUESTIONS.get_field_index("passage")
        questions = self.table.take(rows).set_column(
            place, "passage", pa.array(passage, pa.int32())
        )
        for name, table in {"questions": questions, "passages": self.passages.take(kept)}.items():
            with pa.ipc.new_file(str(folder / f"{name}.arrow"), table.schema) as file:
                file.write(table)
        if self.own_languages:
            (folder / _LANGUAGES).write_text(
                json.dumps([self.own_languages[n] for n in rows.tolist()])
            )

    def numbers(self, column: str) -> Ints:
        return np.asarray(self.table[column].to_numpy())

    @cached_property
    def domains(self) -> tuple[Ints, tuple[str, ...]]:
        """Each question's domain as an index into the sorted names, and those names."""
        encoded = self.table["domain"].combine_chunks().dictionary_encode()
        names, rank = np.unique(encoded.dictionary.to_pylist(), return_inverse=True)
        return rank[encoded.indices.to_numpy()], tuple(names.tolist())

    @cached_property
    def contexts(self) -> list[str]:
        return list(self.passages["context"].to_pylist())

    @cached_property
    def golds(self) -> list[list[str]]:
        return list(self.table["answers"].to_pylist())

    def languages(self, by_domain: Mapping[str, str]) -> list[str]:
        """That of each question's domain, given those of the domains that are not English."""
        domain, names = self.domains
        return [by_domain.get(names[index], ENGLISH) for index in domain.tolist()]

    def score(self, answers: Sequence[str | None], languages: Mapping[str, str]) -> Floats:
        """[Q, 2] each answer's F1 and EM, or NaN if its question is unlabelled."""
        codes = self.languages(languages)
        if self.own_languages:
            pairs = zip(codes, self.own_languages, strict=True)
            codes = [own if code == MIXED else code for code, own in pairs]
        metrics = (score_answer_or_none if has else score_answer for has in self.among_unanswerable)
        rows = zip(metrics, answers, self.golds, codes, strict=True)
        blank = np.nan, np.nan
        return np.array(
            [f(answer, golds, code) if golds else blank for f, answer, golds, code in rows]
        )

    @cached_property
    def unanswerable(self) -> NDArray[np.bool_]:
        return np.asarray(self.numbers("answer_start") == UNANSWERABLE)

    @cached_property
    def among_unanswerable(self) -> NDArray[np.bool_]:
        """[Q] true in the domains that have unanswerable questions."""
        return np.isin(self.domains[0], self.domains[0][self.unanswerable])

    def by_answerability(self, scores: Floats) -> dict[str, dict[str, DomainScore]]:
        """As `by_domain`, for the `answerable` and the `unanswerable`, if there are any such."""
        parts = {
            "answerable": self.among_unanswerable & ~self.unanswerable,
            "unanswerable": self.unanswerable,
        }
        own = {name: np.where(rows[:, None], scores, np.nan) for name, rows in parts.items()}
        return {name: self.by_domain(part) for name, part in own.items() if self.unanswerable.any()}

    def by_domain(self, scores: Floats) -> dict[str, DomainScore]:
        """The mean `f1` and `em` of each domain that has any scores, and its `questions`."""
        domain, names = self.domains
        counted = ~np.isnan(scores[:, 0])
        groups = {name: scores[counted & (domain == index)] for index, name in enumerate(names)}
        return {
            name: DomainScore(f1=s[:, 0].mean(), em=s[:, 1].mean(), questions=len(s))
            for name, s in groups.items()
            if len(s)
        }

    def count_by_domain(self, rows: Ints) -> dict[str, int]:
        domain, names = self.domains
        return dict(
            zip(names, np.bincount(domain[rows], minlength=len(names)).tolist(), strict=True)
        )

    def leaked(self, earlier: Iterable["Questions"]) -> Ints:
        """The rows whose question and context also stand in an earlier split."""
        seen = [np.empty(0, np.uint64), *(split.numbers("pair") for split in earlier)]
        return np.flatnonzero(np.isin(self.numbers("pair"), np.concatenate(seen)))


def spanless(domains: Mapping[str, DomainCounts], place: str = "") -> Iterator[str]:
    """On the domains in which so many answers have no span that something may be amiss."""
    for name, counts in domains.items():
        if counts.no_span > 0.1 * counts.questions:
            yield (
                f"{counts.no_span:,} of the {counts.questions:,} answers of {place}{name} have no "
                "sure place in their context. They are scored, and not trained on."
            )


@contextmanager
def opened(
    sources: Sequence[Source], needs_answers: bool = True, unanswerable: bool = False
) -> Iterator[tuple[Questions, dict[str, DomainCounts]]]:
    """The sources' questions and counts, outside any store."""
    with tempfile.TemporaryDirectory() as folder:
        counts = write_questions(from_sources(sources, needs_answers, unanswerable), Path(folder))
        yield Questions.open(Path(folder)), counts
