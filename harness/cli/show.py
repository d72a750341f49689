"""`harness show`: one run's settings, curves and log, and its wrong answers."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl
from rich.text import Text

from harness.analysis.means import Means
from harness.analysis.results import Results, load_results, scored_stages
from harness.analysis.score_matrix import KEY
from harness.cli.console import console, duration, say
from harness.errors import InputError, unknown
from harness.report.table import one_line
from harness.store import roles
from harness.store.entries import STAGE_NAMES, RunEntry
from harness.store.labels import settings_text
from harness.store.ledger import Ledger

_LOG_LINES, _AROUND, _BARS = 20, 200, "▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class Filter:
    stage: str | None
    split: str | None
    domain: str | None
    against: str | None
    limit: int


def show(folder: Path, name: str, wanted: Filter, whole: bool) -> None:
    results = load_results(folder)
    means = Means(results, wanted.stage, wanted.split, by_fold=True)
    run = _find(means, name)
    answers = _wrong_answers(means, run, wanted)
    _heading(f"{run.run}: {run.status}, {run.method}, {duration(run.seconds)}")
    for stage, split, record in scored_stages(run):
        if scores := {domain: s.f1 for domain, s in record.metadata.domains.items()}:
            domains = ", ".join(f"{domain} {f1:.1f}" for domain, f1 in scores.items())
            _line(f"{STAGE_NAMES[stage]} F1 on {split}: {fmean(scores.values()):.1f} ({domains})")
    _heading("\nSettings")
    _line(settings_text({n: v for n, v in run.settings.items() if whole or v is not None}))
    _curves(results, run)
    log = Ledger(folder).log_path(run.run)
    text = log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""
    lines = (run.error if run.error and run.error.strip() not in text else text).splitlines()
    if lines:
        kept = lines if whole else lines[-_LOG_LINES - (run.error or "").count("\n") :]
        _heading(f"\nLog{', its end' * (kept != lines)}: {log}")
        say("\n".join(map(one_line, kept)))
    if isinstance(answers, str):
        say(f"\n{answers}")
    else:
        _answers(answers, wanted, whole)


def _heading(text: str) -> None:
    console().print(Text("\n".join(map(one_line, text.split("\n"))), style="bold"))


def _line(text: str) -> None:
    console().print(one_line(text))


def _find(means: Means, name: str, seed: int | None = None) -> RunEntry:
    entries = means.results.entries
    arm = means.chosen.get(name, name)
    if not (runs := [e for e in entries if name == e.run] or [e for e in entries if arm == e.arm]):
        stem, _, number = name.rpartition("/")
        if number.isdecimal() and stem in means.chosen:
            return _find(means, stem, int(number))
        raise unknown("run", name, [entry.run for entry in entries])
    if seed is None or len(runs) == 1:
        return runs[0]
    if not (run := next((run for run in runs if run.seed == seed), None)):
        raise InputError(f"{name} has no run on seed {seed}. Name one, such as {runs[0].run}.")
    return run


def _in_same_condition(means: Means, name: str, run: RunEntry) -> str:
    own = means.infos.get(run.arm) or means.infos[run.family]
    met = (info.family for info in means.infos.values() if info.stem == name and info.meets(own))
    return next(met, name)


def _curves(results: Results, run: RunEntry) -> None:
    curves = results.curves_of([run]).partition_by("phase", "metric", as_dict=True)
    if curves:
        _heading("\nCurves")
    for (phase, metric), rows in curves.items():
        values = rows["value"].to_numpy()
        means = np.array([part.mean() for part in np.array_split(values, min(len(values), 24))])
        levels = np.interp(means, [means.min(), means.max() + 1e-9], [0, len(_BARS) - 1])
        bars = "".join(_BARS[round(level)] for level in levels)
        course = f"{values[0]:.2f} to {values[-1]:.2f} at step {rows['step'][-1]:,}"
        _line(f"{f'{phase} {metric}':24} {bars:24} {course}")


def _scored(means: Means, run: RunEntry, wanted: Filter) -> pl.LazyFrame | str:
    """The run's answers, or why there are none."""
    stage, split = means.stage, means.split
    if run.trial is not None:
        stage = wanted.stage or means.manifest.selection_stage
        split = wanted.split or means.manifest.selection_split
    if roles.score(stage, split) not in run.stages:
        return f"{run.run} has no {STAGE_NAMES[stage]} answers on {split}."
    if not means.results.has_answers(run, stage, split):
        return f"{run.run} is from a published copy, which has no text."
    results, role = means.results, run.stages.as_answered(stage, split)
    questions = results.questions_of(run, split).select(*KEY, "question", "answers").collect()
    answers = results.scan(run, role, "answers.parquet").select("answer", "f1").collect()
    context = results.contexts_of(run, split)
    where = pl.lit(f"{split}, {STAGE_NAMES[stage]}")
    return questions.hstack(answers).with_columns(context=context, where=where).lazy()


def _wrong_answers(means: Means, run: RunEntry, wanted: Filter) -> pl.DataFrame | str:
    if isinstance(rows := _scored(means, run, wanted), str):
        return rows
    if wanted.domain is not None:
        if wanted.domain not in (domains := set(rows.select("domain").collect()["domain"])):
            raise unknown("domain", wanted.domain, domains)
        rows = rows.filter(domain=wanted.domain)
    loss = 100 - pl.col("f1")
    if wanted.against is not None:
        other = _find(means, _in_same_condition(means, wanted.against, run), run.seed)
        if isinstance(theirs := _scored(means, other, wanted), str):
            raise InputError(theirs)
        theirs = theirs.select(*KEY, "question", their_answer="answer", their_f1="f1")
        rows = rows.join(theirs, on=[*KEY, "question"], maintain_order="left")
        rows, loss = rows.with_columns(other=pl.lit(other.run)), pl.col("their_f1") - pl.col("f1")
    # The worst first, with the domains in turn.
    turn = pl.int_range(pl.len()).over("domain", loss)
    return rows.filter(loss > 0).sort(-loss, turn, maintain_order=True).collect()


def _answer(text: str | None, f1: float) -> str:
    return f"{'missing' if text is None else text or 'no answer'} (F1 {f1:.0f})"


def _answers(rows: pl.DataFrame, wanted: Filter, whole: bool) -> None:
    what = f"Answers that {wanted.against} does better" if wanted.against else "Wrong answers"
    where = f" on {rows['where'][0]}" if len(rows) else ""
    _heading(f"\n{what}{where}: {min(wanted.limit, len(rows))} of {len(rows):,}")
    for row in rows.head(wanted.limit).iter_rows(named=True):
        _heading(f"\n{one_line(row['question'])}  [{row['domain']}, {row['id']}]")
        _line(f"gold: {' / '.join(dict.fromkeys(row['answers'])) or 'no answer'}")
        _line(f"answer: {_answer(row['answer'], row['f1'])}")
        if wanted.against:
            _line(f"{row['other']}: {_answer(row['their_answer'], row['their_f1'])}")
        context = row["context"]
        if not whole and len(context) > 2 * _AROUND:
            start = max(context.find(next(iter(row["answers"]), "")) - _AROUND, 0)
            end = start + 2 * _AROUND
            context = "…" * (start > 0) + context[start:end] + "…" * (end < len(context))
        console().print(Text(one_line(context), style="dim"))
