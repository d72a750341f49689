"""Each arm's seeds as one voting ensemble, scored from their stored answers."""

import polars as pl

from harness.analysis.findings import Findings
from harness.analysis.results import Results
from harness.analysis.voting import FEWEST_VOTERS, vote
from harness.model.metrics import ENGLISH
from harness.store import roles
from harness.store.entries import RunEntry
from harness.store.records import content_key


def ensemble_f1(findings: Findings, arm: str) -> dict[str, float] | None:
    """By domain. None if a member is published without its answers, and the vote with it is not."""
    folds = [_voted(findings, runs) for runs in findings.folds(arm)]
    return {d: f1 for own in folds if own for d, f1 in own.items()} if all(folds) else None


def voting_arms(findings: Findings) -> list[str]:
    arms = findings.arms if findings.manifest.ensemble else []
    return [arm for arm in arms if len(findings.by_domain(arm)) >= FEWEST_VOTERS]


def all_ensembles(results: Results) -> dict[str, dict[str, float]]:
    """As `Source.ensembles`."""
    findings = Findings(results)
    folds = (runs for arm in voting_arms(findings) for runs in findings.folds(arm))
    return {_members(findings, runs): f1 for runs in folds if (f1 := _voted(findings, runs))}


def _members(findings: Findings, runs: list[RunEntry]) -> str:
    role = roles.score(findings.stage, findings.split)
    return content_key([run.stages[role].digest for run in runs])


def _voted(findings: Findings, runs: list[RunEntry]) -> dict[str, float] | None:
    """The vote picks one member's answer, so that member's stored score is its own."""
    results, role = findings.results, runs[0].stages.as_answered(findings.stage, findings.split)
    if not all(results.has_answers(run, findings.stage, findings.split) for run in runs):
        return results.source_of(runs[0]).ensembles.get(_members(findings, runs))
    members = [
        results.scan(run, role, "answers.parquet").drop_nulls("f1").collect() for run in runs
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
