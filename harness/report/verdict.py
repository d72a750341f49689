"""Comparisons in words."""

from collections import defaultdict

from harness.analysis.comparison import Comparison
from harness.analysis.findings import SAME_RUNS, Findings
from harness.analysis.results import Results
from harness.report import wording
from harness.report.table import formatted, one_line
from harness.report.wording import count, listing
from harness.store.entries import STAGE_NAMES


def describe(
    results: Results, a: str, b: str, stage: str | None = None, split: str | None = None
) -> str:
    findings, manifest = Findings(results, stage, split).having(a, b), results.manifest
    found = findings.compare(a, b)
    arms = {a: found.a, b: found.b}
    if findings.are_same_runs(arms[a], arms[b]):
        return one_line(f"{a} is not compared with {b}: {SAME_RUNS}")

    lines = [
        f"{name} means {arm}, its best point by "
        f"{STAGE_NAMES[findings.selection_stage]} F1 on {manifest.selection_split}."
        for name, arm in arms.items()
        if name != arm
    ]
    seeds = count(len(found.seeds), "paired seed") if found.test == "paired" else None
    seeds = seeds or f"{found.runs} run{'s' * (found.runs != '1')}"
    lines += [
        sentence(found, manifest.margin),
        f"That is {wording.measure(findings)}, as a mean over domains, from "
        f"{seeds} and {count(found.questions, 'question')}.",
    ]
    if found.low is not None:
        lines.append(
            f"A run of {found.a} beats a run of {found.b} {found.win_chance:.0%} of the time."
        )
    if found.seed_share is not None:
        lines.append(
            f"By a rough estimate, seeds cause {found.seed_share:.0%} of the variance, and the "
            f"sample of questions {1 - found.seed_share:.0%}."
        )
    if (found.verdict != "undecided" or found.more_seeds) and len(findings.arms) > 2:
        lines.append(
            "This pair is judged alone. The report corrects for all of its comparisons, and so "
            "asks for more."
        )
    lines += found.notes
    for arm in arms.values():
        statuses = [entry.status for entry in findings.runs[arm]]
        if diverged := statuses.count("diverged"):
            lines.append(f"{arm} includes {count(diverged, 'diverged run')}.")
        if failed := statuses.count("failed"):
            lines.append(f"{arm} lacks {count(failed, 'failed run')}.")
    lines.append(wording.selection_rule(findings).replace(" (†)", ""))
    lines += [wording.SYNTHETIC] * manifest.synthetic + ([manifest.note] if manifest.note else [])
    return "\n".join(map(one_line, lines))


def sentence(found: Comparison, margin: float) -> str:
    """The verdict, its evidence, and what would settle it if it is open."""
    claim = {
        "better": f"{found.a} is better than {found.b}",
        "worse": f"{found.a} is worse than {found.b}",
        "equivalent": f"{found.a} is equivalent to {found.b}, within {margin:g} F1",
        "undecided": f"{found.a} against {found.b} is undecided",
    }[found.verdict]
    said = f"{claim}: {formatted(found.difference, '+.2f')} F1"
    if found.low is None or found.high is None or found.p_holm is None:
        return f"{said}."
    p = f"p {'= ' * (found.p_holm >= 0.001)}{wording.p_text(found.p_holm)}".replace("<", "< ")
    low, high = (formatted(bound, "+.2f") for bound in (found.low, found.high))
    said += f" (95% interval {low} to {high}, corrected {p})."
    if found.verdict != "undecided" or not found.finished:
        return said
    if found.more_seeds is None:
        return f"{said} If these figures hold, more seeds cannot settle it without more questions."
    more = count(found.more_seeds, "more seed")
    if found.would_settle:
        return f"{said} About {more} would settle it, if these figures hold."
    return f"{said} Seeds limit it now. After about {more}, the questions would."


def answer(findings: Findings) -> tuple[str, list[str]]:
    """The study's outcome in a sentence, and the sentences that fill it in."""
    reference, measure = findings.shown(findings.reference), wording.measure(findings)
    if not findings.arms:
        return f"No run has a score on {findings.split} yet.", []
    if not set(findings.references) & set(findings.arms):
        return f"The reference, {reference}, has no finished run to compare with.", []
    rows = {c: row for row, c in findings.shown_comparisons.items()}
    found = [c for c in rows if c.a in findings.contenders]
    # A grid that holds the reference is a question about its other points.
    found = found or list(rows)
    apart = [
        f"{findings.shown(arm)} is not compared with {reference}: {why}"
        for arm, why in findings.obstacles.items()
    ]
    if tied := [family for family, arms in findings.best_points.items() if len(arms) > 1]:
        apart.append(
            f"No point of {listing(map(findings.shown, tied))} is chosen, as the best ones gave "
            f"the same answers on {findings.manifest.selection_split}."
        )
    if flat := [trial.family for trial in findings.results.trial_entries if not trial.matters]:
        apart.append(
            "No searched setting was seen to matter beyond noise in "
            f"{listing(map(findings.shown, flat))}, so other values may do as well as the winner's."
        )
    if not found and findings.results.unfinished:
        return f"Runs are still to come, so no arm is compared with {reference} yet.", apart
    if not found:
        return f"There is no arm to compare with {reference}.", apart

    found.sort(key=lambda comparison: -round(comparison.difference, 9))
    groups = {
        verdict: [c for c in found if c.verdict == verdict]
        for verdict in ("better", "worse", "equivalent", "undecided")
    }

    def named(comparisons: list[Comparison]) -> str:
        return listing(f"{rows[c]} ({formatted(c.difference)})" for c in comparisons)

    if better := groups.pop("better"):
        headline = f"{named(better)} beat{'s' * (len(better) == 1)} {reference} in {measure}."
    elif not any(c.finished for c in found):
        headline = f"Runs are still to come, so there is no verdict on {measure} yet."
    elif all(c.low is None for c in found):
        headline = f"One seed cannot show whether any arm beats {reference} in {measure}."
    elif groups["undecided"]:
        headline = f"No arm is shown to beat {reference} in {measure}."
    else:
        headline = f"No arm beats {reference} in {measure}."
    labels = {"equivalent": f"Equivalent within {findings.manifest.margin:g} F1"}
    details = [
        f"{labels.get(verdict, verdict.capitalize())}: {named(group)}."
        for verdict, group in groups.items()
        if group
    ]
    misses_zero = (c for c in groups["undecided"] if c.low and c.high and c.low * c.high > 0)
    if lone := [findings.shown(c.a) for c in misses_zero if c.finished]:
        details.append(
            f"Judged alone, {listing(lone)} would differ from {reference}, but not after Holm's "
            f"correction for {count(len(findings.comparisons), 'comparison')}."
        )
    return headline, details + _stops(findings) + apart


def _stops(findings: Findings) -> list[str]:
    """Why a sequential design left comparisons undecided."""
    most, reasons = findings.manifest.max_seeds or 0, defaultdict(list)
    for c in findings.comparisons.values():
        if c.verdict != "undecided" or not c.finished or c.is_open or not 1 < len(c.seeds) <= most:
            continue
        if len(c.seeds) == most:
            reasons[f"Undecided at the limit of {most} seeds"].append(findings.shown(c.a))
        else:
            why = f"{most} seeds" if c.more_seeds else "these test questions"
            stopped = f"{findings.shown(c.a)} ({len(c.seeds)} seeds)"
            reasons[f"Stopped early, as {why} are too few to settle it"].append(stopped)
    return [f"{reason}: {listing(arms)}." for reason, arms in reasons.items()]
