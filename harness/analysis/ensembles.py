"""Each arm's seeds as one voting ensemble, scored from their stored answers."""

import polars as pl

from harness.analysis.findings import Findings
from harness.model.metrics import ENGLISH
from harness.model.voting import vote
from harness.store.ledger import RunEntry


def ensemble_f1(findings: Findings, arm: str) -> dict[str, float]:
    """By domain. The vote picks one member's answer, so that member's stored score is its own."""
    return {d: f1 for runs in findings.folds(arm) for d, f1 in _voted(findings, runs).items()}


def _voted(findings: Findings, runs: list[RunEntry]) -> dict[str, float]:
    role = runs[0].stages.as_answered(findings.stage, findings.split)
    members = [
        findings.results.scan(run, role, "answers.parquet").drop_nulls("f1").collect()
        for run in runs
    ]
    answers, scores = (
        zip(*(member[column].to_list() for member in members), strict=True)
        for column in ("answer", "f1")
    )
    languages = runs[0].stages[role].metadata.languages
    rows = zip(answers, scores, members[0]["domain"], strict=True)
    chosen = [f1s[vote(given, languages.get(domain, ENGLISH))] for given, f1s, domain in rows]
    voted = members[0].select(pl.col("domain").cast(pl.String), f1=pl.Series(chosen))
    return dict(voted.group_by("domain").agg(pl.mean("f1")).iter_rows())
