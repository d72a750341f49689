"""`harness data split`: files cut into splits, or a smaller copy of a suite."""

import json
import shutil
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from harness.cli.places import check_new, file_name
from harness.data.questions import Questions, opened
from harness.data.sources import is_suite, sources_of, split_folders, split_sources
from harness.data.splitting import as_rows, cut, sample
from harness.errors import InputError
from harness.model.windows import Ints
from harness.store.metadata import DomainCounts

DEFAULT_SIZES = {"id_val": 0.1, "ood_train": 0.1, "ood_val": 0.1}


def split(
    source: str,
    out: Path,
    new: Collection[str],
    sizes: Mapping[str, float],
    most: int | None,
    seed: int,
    unanswerable: bool,
) -> None:
    check_new(out)
    if Path(source).resolve() in out.resolve().parents:
        raise InputError(f"{out} lies within {source}, and would be read as data. Choose another.")
    is_split = bool(is_suite(source, Path()) or split_folders(Path(source)))
    _check_options(source, is_split, new, sizes, most)
    sources = split_sources(source, Path()) if is_split else {"": sources_of(source, Path())}
    with ExitStack() as scope:
        read = {
            s: scope.enter_context(opened(own, True, unanswerable)) for s, own in sources.items()
        }
        if most:
            parts = [(s, *found, sample(found[0], most, seed)) for s, found in read.items()]
        else:
            if unlabelled := [name for name, counts in read[""][1].items() if not counts.labelled]:
                raise InputError(f"{', '.join(unlabelled)} has no answers, so it cannot be split.")
            by_split = cut(read[""][0], new, DEFAULT_SIZES | dict(sizes), seed)
            parts = [(s, *read[""], rows) for s, rows in by_split.items()]
        try:
            for name, questions, counts, rows in parts:
                _write(questions, counts, rows, out / name)
        except BaseException:
            shutil.rmtree(out, ignore_errors=True)
            raise


def _check_options(
    source: str, is_split: bool, new: Collection[str], sizes: Mapping[str, float], most: int | None
) -> None:
    if is_split and (new or sizes or not most):
        raise InputError(
            f"{source} has its splits already. For a smaller copy, give --questions alone."
        )
    if most and not is_split:
        raise InputError(f"--questions makes a smaller copy of splits. Split {source} first.")
    if not new and sizes.keys() - {"id_val"}:
        raise InputError("say with --ood which domains are the new ones.")


def _write(questions: Questions, counts: dict[str, DomainCounts], rows: Ints, folder: Path) -> None:
    folder.mkdir(parents=True)
    domain, names = questions.domains
    languages = [*questions.own_languages] or questions.languages(
        {d: c.language for d, c in counts.items()}
    )
    for index in np.unique(domain[rows]):
        # Each row names its domain, so two that come to one file's name lose nothing.
        with (folder / f"{file_name(names[index])}.jsonl").open("a", encoding="utf-8") as file:
            for row in as_rows(questions, rows[domain[rows] == index], languages):
                file.write(json.dumps(row, ensure_ascii=False) + "\n")
