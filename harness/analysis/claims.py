"""Whether each method did what it sets out to do, whatever its score."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Literal

import polars as pl
from scipy.special import stdtrit

from harness.analysis import diagnostics
from harness.analysis.comparison import Pair, compare_pairs
from harness.analysis.findings import Findings
from harness.analysis.results import STAGES
from harness.store import roles

Holds = Literal["yes", "partly", "no", "not shown"]
_HIDDEN = 0.25
"""The share of a probe's lead over guessing that may be left of a domain that is hidden."""
_ONE_CLASS, _LOST = 0.95, 1.5
"""A collapsed discriminator gives one answer this often, or has this many times a guess's loss."""


@dataclass(frozen=True)
class Claim:
    arm: str
    what: str
    holds: Holds
    evidence: str


HIDES, SHOWS = "hides the domain", "makes question type readable"
STABLE, ADAPTS = "no discriminator collapses", "the inner loop helps"


def claims(findings: Findings) -> Iterator[Claim]:
    for arm in findings.arms:
        if all(run.status == "diverged" for run in findings.scored(arm)):
            continue
        acting = {"domain": "lambda_adv", "type": "lambda_friend"}
        targets = [target for target, weight in acting.items() if findings.setting(arm, weight)]
        for target in targets:
            yield Claim(
                arm, HIDES if target == "domain" else SHOWS, *_probed(findings, arm, target)
            )
        if targets:
            yield Claim(arm, STABLE, *_collapses(findings, arm, targets))
        if findings.setting(arm, "inner_steps") and findings.setting(arm, "adapt.kind") == "head":
            yield from _inner_loop(findings, arm)


def _accuracies(findings: Findings, arm: str, target: str) -> dict[int, tuple[float, float]]:
    """By seed, a fresh probe's and that of guessing the commonest class."""
    seeds: dict[int, list[tuple[float, float]]] = {}
    for run in diagnostics.probed(findings, arm):
        if probe := run.stages[roles.PROBE].metadata.probes.get(target):
            seeds.setdefault(run.seed, []).append((probe.accuracy, probe.majority))
    return {s: (fmean(a for a, _ in own), fmean(m for _, m in own)) for s, own in seeds.items()}


def _control(findings: Findings, arm: str) -> str | None:
    """A probed baseline with the arm's encoder and data."""
    for other in (*findings.references, *findings.contenders):
        if other in findings.arms and diagnostics.probed(findings, other):
            alike = all(
                findings.setting(arm, n) == findings.setting(other, n) for n in ("model", "data")
            )
            if alike and findings.runs[other][0].method == "baseline":
                return other
    return None


def _probed(findings: Findings, arm: str, target: str) -> tuple[Holds, str]:
    if not (own := _accuracies(findings, arm, target)):
        return "not shown", "it needs probes: true, and id_val"
    control = _control(findings, arm)
    plain = _accuracies(findings, control, target) if control else {}
    accuracy, guess = (fmean(values) for values in zip(*own.values(), strict=True))
    usual = fmean(a for a, _ in plain.values()) if plain else 100.0
    beside = f"{usual:.0f}% for {findings.shown(control)}, " if control and plain else ""
    evidence = f"a fresh probe gets {accuracy:.0f}%; {beside}{guess:.0f}% by guessing"
    if target == "domain" and accuracy - guess <= _HIDDEN * (usual - guess):
        return "yes", evidence
    sign = -1 if target == "domain" else 1
    gains = [sign * (own[seed][0] - plain[seed][0]) for seed in own if seed in plain]
    if len(gains) < 2:
        is_plain = target == "domain" and accuracy - guess > (1 - _HIDDEN) * (usual - guess)
        lack = "" if plain else "; no baseline has probes: true"
        return "no" if is_plain else "not shown", evidence + lack
    reach = stdtrit(len(gains) - 1, 0.95) * stdev(gains) / len(gains) ** 0.5
    if fmean(gains) > reach:
        return "partly" if target == "domain" else "yes", evidence
    # "No" needs an effect of a quarter of the way to be ruled out.
    room = usual - guess if target == "domain" else 100 - usual
    return "no" if fmean(gains) + reach < _HIDDEN * room else "not shown", evidence


def _collapses(findings: Findings, arm: str, targets: list[str]) -> tuple[Holds, str]:
    runs = [run for run in findings.scored(arm) if roles.TRAIN in run.stages]
    curves = findings.results.curves_of(runs).filter(phase="train")
    late = curves.filter(pl.col("step") >= 0.9 * pl.max("step").over("run"))
    collapsed, evidence = set[int](), []
    for target in targets:
        losses = late.filter(metric=target).group_by("seed").agg(pl.mean("value"))
        if chance := losses.height and runs[0].stages[roles.TRAIN].metadata.chance.get(target):
            collapsed.update(losses.filter(pl.col("value") > _LOST * chance)["seed"])
            evidence.append(f"{target} loss {fmean(losses['value']):.2f}, {chance:.2f} by guessing")
    if "type" in targets and (counts := diagnostics.guesses(findings, arm)) is not None:
        shares = counts.group_by("seed", "guess").agg(pl.sum("len"))
        same = shares.filter(pl.col("len") >= _ONE_CLASS * pl.sum("len").over("seed"))["seed"]
        collapsed.update(same)
        evidence += ["it gives nearly every question one type"] * bool(len(same))
    if not evidence:
        return "not shown", "no losses were logged"
    if not collapsed:
        return "yes", "; ".join(evidence)
    seeds = len({run.seed for run in runs})
    return "no", "; ".join([f"one did on {len(collapsed)} of {seeds} seeds", *evidence])


def _inner_loop(findings: Findings, arm: str) -> Iterator[Claim]:
    """On a new domain, that loop is all of MAML's adaptation."""
    if all(findings.by_domain(arm, stage) for stage in STAGES):
        before, after = (findings.matrix(arm, stage) for stage in STAGES)
        pair = Pair(arm, arm, after, before, findings.corrections([arm]))
        (found,) = compare_pairs([pair], findings.manifest.margin)
        holds: dict[str, Holds] = {"better": "yes", "worse": "no", "equivalent": "no"}
        evidence = f"adapted minus zero-shot F1 is {found.difference:+z.1f}"
        evidence += "" if found.low is None else f" [{found.low:+z.1f}, {found.high:+z.1f}]"
        yield Claim(
            arm,
            ADAPTS,
            holds.get(found.verdict, "not shown"),
            evidence.replace(" -", " −").replace("[-", "[−"),
        )
