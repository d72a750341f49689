"""Finding an answer's place in its context."""

import gzip
import json

import pytest

from harness.data.readers import from_sources
from harness.data.sources import sources_of
from harness.data.spans import Mention, locate
from tests.support import read_split, write_rows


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


@pytest.mark.parametrize(
    ("context", "mention", "expected"),
    [
        ("a long-term plan", Mention("long- term", 2), ("long-term", 2, False)),
        ("a long-term plan", Mention("long- term", 2, 11), ("long-term", 2, False)),
        ("a long-term plan", Mention("Long- term"), ("long-term", 2, False)),
        ("the author wrote", Mention("An author.", 4, 10), ("author", 4, False)),
        ("Acid burns. It was acid.", Mention("Acid", 2, 6), ("Acid", 0, True)),
        ("x ran far, far and wide; x ran", Mention("x", 27), ("x", 25, True)),
        ("start the art", Mention("art"), ("art", 10, False)),
        ("東京は首都です", Mention("首都"), ("首都", 3, False)),
        ("x one two x", Mention("x", 5), None),
        ("nothing here", Mention("Paris", 0), None),
    ],
)
def test_spans_are_checked_and_realigned_only_when_that_is_unambiguous(context, mention, expected):
    span = locate(context, [mention])
    assert (span and (context[span.start : span.end], span.start, span.repaired)) == expected
