"""`harness data split`, and splits that are given as frames."""

import json
from itertools import combinations
from pathlib import Path

import datasets
import pandas as pd
import polars as pl
import pytest

from harness.data.readers import from_sources
from harness.data.sources import split_sources
from harness.study.load import load_study
from tests.support import read_split, row, write_rows


def read(folder):
    return {s: list(from_sources(files)) for s, files in split_sources(str(folder), Path()).items()}


def rows(domain, ask):
    return [
        row(f"{domain} {p} has x{n}.", f"x{n}", ask(p, n)) | {"id": f"{domain}{p}-{n}"}
        for p in range(60)
        for n in range(2)
    ]


@pytest.fixture
def raw(tmp_path):
    write_rows(tmp_path / "raw/news.jsonl", rows("news", lambda p, n: f"What is {n} of {p}?"))
    write_rows(tmp_path / "raw/bio.jsonl", rows("bio", lambda p, n: f"Gene {n} of group {p // 3}?"))
    return tmp_path / "raw"


def test_no_passage_and_no_question_is_in_two_splits_and_none_is_lost(raw, cli):
    assert "harness data split raw --out raw-split --ood news" in cli("init", "raw", expect=2)
    for out, seed in (("a", 0), ("same", 0), ("other", 1)):
        cli("data", "split", raw, "--out", out, "--ood", "bio", "--ood-val", 24, "--seed", seed)
    splits = read("a")
    sizes = {"id_train": 108, "id_val": 12, "ood_train": 12, "ood_val": 24, "ood_test": 84}
    assert {split: len(own) for split, own in splits.items()} == sizes
    for one, other in combinations(splits.values(), 2):
        for field in ("context", "text", "id"):
            assert not {getattr(q, field) for q in one} & {getattr(q, field) for q in other}
    ids = [[q.id for q in read(out)["ood_test"]] for out in ("a", "same", "other")]
    assert ids[0] == ids[1] != ids[2]
    cli("init", "a")
    assert "exists already" in cli("data", "split", raw, "--out", "a", expect=2)


def test_a_question_that_every_passage_has_does_not_join_them_all(cli, tmp_path):
    write_rows(tmp_path / "law.jsonl", rows("law", lambda p, n: f"Who is {p}?" if n else "When?"))
    cli("data", "split", "law.jsonl", "--out", "out")
    assert {split: len(own) for split, own in read("out").items()} == {
        "id_train": 108,
        "id_val": 12,
    }


def test_a_smaller_copy_has_whole_passages_that_read_as_they_did(real_data, cli, tmp_path):
    cli("data", "split", real_data / "course", "--out", "less", "--questions", 30)
    columns = ["id", "question", "answers", "answer_start", "answer_end", "pair"]
    whole, part = (
        pl.from_arrow(read_split(path, tmp_path / str(n))[0].table)
        for n, path in enumerate((real_data / "course/oodomain_val", tmp_path / "less/ood_val"))
    )
    assert part.group_by("domain").len()["len"].is_between(30, 45).all()
    assert part[columns].equals(whole.filter(pl.col("id").is_in(part["id"].to_list()))[columns])


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame,
        lambda rows: pl.DataFrame(rows).lazy(),
        lambda rows: pd.DataFrame([rows[0], *rows]).iloc[1:],
        lambda rows: datasets.Dataset.from_list([rows[0], *rows]).select(range(1, len(rows) + 1)),
    ],
)
def test_a_frame_is_read_as_the_file_of_its_rows(frame, raw):
    given = [json.loads(line) for line in (raw / "news.jsonl").read_text().splitlines()]
    study = load_study({"data": {"id_train": {"news": frame(given)}}})
    (source,) = split_sources(study.arms[0].corners[0].settings.data, study.base)["id_train"]
    found = [(q.id, q.domain, q.text, q.mentions[0].start) for q in from_sources([source])]
    assert found == [
        (r["id"], "news", r["question"], r["answers"][0]["answer_start"]) for r in given
    ]
