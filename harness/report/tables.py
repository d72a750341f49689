"""The tables of scores and comparisons."""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from statistics import fmean

from harness.analysis.comparison import Comparison, Judgement
from harness.analysis.ensembles import ensemble_f1, voting_arms
from harness.analysis.findings import METRICS, Findings
from harness.analysis.leaders import leaders
from harness.analysis.noise import noise_split
from harness.analysis.results import STAGES
from harness.report import wording
from harness.report.arm_table import arm_table, table_of_arms
from harness.report.table import MISSING, Cell, Table, formatted, number, spread
from harness.settings import SPLITS
from harness.store.entries import STAGE_NAMES

SPREAD = "Mean ± standard deviation over n seeds."
BOLD = "Bold: not shown to be worse than the best, unless that is every arm."
INTERVALS = "Intervals count seeds and questions. Verdicts are corrected over the table (Holm)."
MORE_SEEDS = (
    "More seeds: about how many would settle it, or with a +, only narrow it; cannot: the "
    "questions limit it."
)


def by_domain(findings: Findings, stage: str, metric: str) -> Table:
    shown, scored = findings.shown, findings.shown.arms(findings.arms)
    domains = [*shown.domains(findings.domains), None]
    best = {domain: leaders(findings, stage, metric, domain) for domain in domains}
    # Bold on every cell of a column would tell nothing.
    bold = {domain: set() if own.issuperset(scored) else own for domain, own in best.items()}

    def cells(arm: str) -> list[Cell]:
        return [_seeds(findings, arm)] + [
            spread(findings.by_seed(arm, stage, None, metric, d).values(), arm in bold[d])
            for d in domains
        ]

    display = findings.manifest.report
    caption = [
        SPREAD,
        f"The mean is over all {len(findings.domains)} domains."
        * bool(display.domains or f"{stage}_{metric}" in display.columns),
        "Each column is a fold, which leaves that domain out of training."
        * (findings.by_fold is not findings),
        BOLD * any(bold.values()),
        "The arms' seeds differ, so compare them by their differences." * findings.is_uneven,
        wording.language_note(findings),
    ]
    return arm_table(
        findings,
        f"{stage}_{metric}",
        wording.sentence_case(wording.measure(findings, stage, metric)),
        caption,
        ["n", *(shown(domain) for domain in domains if domain is not None), "mean"],
        cells,
    )


def differences(findings: Findings) -> Table | None:
    if not findings.comparisons:
        return None

    def cells(found: Comparison) -> list[Cell]:
        chances = (None if found.low is None else found.win_chance, found.seed_share)
        evidence, conclusion = judgement_cells(found)
        shares = [number(chance, ".0%") for chance in chances]
        runs = Cell(found.runs, {"": len(found.seeds or found.only_a) or 1})
        return [
            *[Cell(findings.shown(found.b))] * len(against),
            runs,
            *evidence,
            *shares,
            *conclusion,
        ]

    against, about = ["against"] * (len(findings.references) > 1), defaultdict(list)
    for arm, found in findings.comparisons.items():
        for note in found.notes:
            about[note].append(findings.shown(arm))
    notes = [
        note if len(arms) == len(findings.comparisons) else f"For {wording.listing(arms)}: {note}"
        for note, arms in about.items()
    ]
    are_paired = all(found.test == "paired" for found in findings.comparisons.values())
    over = f"{'Paired over' if are_paired else 'Over'} n seeds. {INTERVALS}"
    margin = f"Equivalent: surely within {findings.manifest.margin:g} F1."
    table = table_of_arms(
        findings,
        "differences",
        f"Difference from {findings.shown(findings.reference)} in {wording.measure(findings)}",
        [
            over,
            margin,
            "Wins: how often a run beats the reference's. From seeds: their share of the variance.",
            MORE_SEEDS,
            *notes[:8],
        ],
        [*against, "n", *EVIDENCE, "wins", "from seeds", *CONCLUSION],
        [(found.a, cells(found)) for found in findings.comparisons.values()],
        f"{over} {margin}",
    )
    return replace(table, details=("p", "wins", "from seeds", "more seeds"))


def noise(findings: Findings) -> Table | None:
    against, rows = ["against"] * (len(findings.references) > 1), []
    for found in findings.comparisons.values():
        if split := noise_split(findings, found):
            shares = split.training, split.fine_tuning, split.questions
            cells = [*(number(share, ".0%") for share in shares), Cell(split.buy)]
            rows.append((found.a, [Cell(findings.shown(found.b))] * len(against) + cells))
    if not rows:
        return None
    lacks_rows = len(rows) < len(findings.comparisons)
    return table_of_arms(
        findings,
        "noise",
        f"The sources of noise in each difference from {findings.shown(findings.reference)}",
        [
            "Seeds shrink the first two shares, and repeats only the second.",
            "Buy more: what narrows the interval most, for the time that these runs took.",
            "From a few seeds, all of this is rough.",
            "An arm needs the reference's count of repeats for a row." * lacks_rows,
        ],
        [*against, "training", "fine-tuning", "questions", "buy more"],
        rows,
    )


EVIDENCE = ["Δ F1", "95% interval", "p", "Holm p"]
CONCLUSION = ["verdict", "more seeds"]


def judgement_cells(judged: Judgement) -> tuple[list[Cell], list[Cell]]:
    """The cells under EVIDENCE, and those under CONCLUSION."""
    p_values = [
        MISSING if p is None else Cell(wording.p_text(p), {"": p})
        for p in (judged.p_value, judged.p_holm)
    ]
    futile = judged.verdict == "undecided" and judged.low is not None and not judged.more_seeds
    more_seeds = number(judged.more_seeds, ",.0f")
    if futile and judged.finished:
        more_seeds = Cell("cannot", {"": math.inf})
    elif judged.more_seeds and not judged.would_settle:
        more_seeds = replace(more_seeds, text=f"{more_seeds.text}+")
    bounds = Cell(wording.interval(judged), {"low": judged.low, "high": judged.high})
    return (
        [number(judged.difference, "+.1f"), bounds, *p_values],
        [Cell(judged.verdict), more_seeds],
    )


def stages(findings: Findings) -> Table:
    """Zero-shot beside adapted, in both metrics and both ways of averaging."""

    def pooled(arm: str, stage: str, metric: str) -> Cell:
        return spread(
            fmean([getattr(s, metric) for s in run.values()], [s.questions for s in run.values()])
            for run in findings.by_domain(arm, stage).values()
        )

    def cells(arm: str) -> list[Cell]:
        before, after = (findings.by_seed(arm, stage) for stage in STAGES)
        gains = [after[seed] - before[seed] for seed in after if seed in before]
        return [
            _seeds(findings, arm),
            *(spread(findings.by_seed(arm, s, None, m).values()) for s, m in measures),
            *([spread(gains, form="+.1f")] if findings.adapts else []),
            *(pooled(arm, findings.stage, metric) for metric in METRICS),
        ]

    shown = STAGES if findings.adapts else STAGES[:1]
    measures = [(stage, metric) for stage in shown for metric in METRICS]
    return arm_table(
        findings,
        "stages",
        f"Zero-shot {'beside adapted' if findings.adapts else 'scores'}, on {findings.split}",
        [
            SPREAD,
            f"Pooled: the {STAGE_NAMES[findings.stage]} mean over questions; the other columns are "
            "means over domains.",
        ],
        [
            "n",
            *(f"{STAGE_NAMES[stage]} {metric.upper()}" for stage, metric in measures),
            *(["F1 gain"] if findings.adapts else []),
            *("pooled F1", "pooled EM"),
        ],
        cells,
    )


def robustness(findings: Findings) -> Table:
    splits = [s for s in SPLITS if any(findings.by_domain(arm, None, s) for arm in findings.arms)]
    has_gap = "id_val" in splits and findings.split != "id_val"

    def cells(arm: str) -> list[Cell]:
        inside, outside = findings.by_seed(arm, None, "id_val"), findings.by_seed(arm)
        gap = spread(inside[seed] - outside[seed] for seed in outside if seed in inside)
        domains = {d: runs for d in findings.domains if (runs := findings.by_seed(arm, domain=d))}
        worst = min(domains, key=lambda domain: fmean(domains[domain].values()), default=None)
        return [
            _seeds(findings, arm),
            *(spread(findings.by_seed(arm, None, split).values()) for split in splits),
            *[gap] * has_gap,
            *(
                [Cell(findings.shown(worst)), spread(domains[worst].values())]
                if worst
                else [MISSING] * 2
            ),
        ]

    return arm_table(
        findings,
        "robustness",
        f"{STAGE_NAMES[findings.stage].capitalize()} F1 by split, and the worst domain",
        [
            SPREAD,
            f"Gap: id_val minus {findings.split}." * has_gap,
            f"The worst domain is that of {findings.split} with the lowest mean.",
        ],
        ["n", *splits, *["gap"] * has_gap, "worst domain", "its F1"],
        cells,
    )


def ensembles(findings: Findings) -> Table | None:
    if not (arms := voting_arms(findings)):
        return None
    votes = {arm: ensemble_f1(findings, arm) or {} for arm in arms}
    domains = findings.shown.domains(findings.domains)

    def cells(arm: str) -> list[Cell]:
        runs, voted = findings.scored(arm), votes[arm]
        own = (run.stages[run.stages.as_answered(findings.stage, findings.split)] for run in runs)
        alone = fmean(fmean(s.f1 for s in record.metadata.domains.values()) for record in own)
        mean = fmean(voted.values()) if voted else None
        return [
            number(len(findings.by_domain(arm)), ".0f"),
            *(number(voted.get(domain)) for domain in domains),
            *(number(mean), number(alone), number(mean and mean - alone, "+.1f")),
            number(sum(run.seconds - run.stages.further_seconds for run in runs), ",.0f"),
        ]

    return arm_table(
        findings,
        "ensembles",
        f"Ensembles of each arm's seeds: {wording.measure(findings)}",
        [
            "The n runs vote on each question, so an ensemble costs n times as much to train and "
            "to use as one model. An arm has only one ensemble, so there is no interval.",
            "Only each run's first repeat counts here."
            * any(findings.runs[arm][0].repeats > 1 for arm in arms),
            "Published runs have no answers to vote with: `harness run --weights` makes them."
            * (not all(votes.values())),
        ],
        ["n", *map(findings.shown, domains), "mean", "one model", "gain", "seconds"],
        cells,
        arms,
    )


def cost(findings: Findings) -> Table:
    searching: dict[str, float] = defaultdict(float)
    for entry in findings.results.entries:
        if entry.trial is not None:
            searching[entry.family] += entry.seconds
    seconds = {arm: [entry.seconds for entry in findings.scored(arm)] for arm in findings.runs}
    unit = fmean(seconds.get(findings.reference) or [0])

    def cells(arm: str) -> list[Cell]:
        statuses = Counter(entry.status for entry in findings.runs[arm])
        counts = statuses["diverged"], statuses["failed"], statuses["pending"] + statuses["running"]
        ratio = fmean(seconds[arm]) / unit if seconds[arm] and unit else None
        return [
            *(number(n, ".0f") for n in (len(seconds[arm]), *counts)),
            spread(seconds[arm]),
            MISSING if ratio is None else Cell(f"{formatted(ratio, '.2f')}×", {"": ratio}),
            *[number(sum(searching.get(name, 0) for name in findings.members[arm]) or None, ",.0f")]
            * bool(searching),
        ]

    return arm_table(
        findings,
        "cost",
        "Runs and their cost",
        [
            "n counts diverged runs and no failed ones. Seconds cover training, adaptation and "
            "scoring as first computed; a stage that runs share counts in each."
        ],
        [
            *("n", "diverged", "failed", "to come", "seconds a run", "to reference"),
            *["search seconds"] * bool(searching),
        ],
        cells,
        [arm for arm in findings.runs if not findings.setting(arm, "predictions")],
    )


def _seeds(findings: Findings, arm: str) -> Cell:
    """n, beside the number planned while some are failed or still to come."""
    n, planned = len(findings.by_domain(arm)), len({run.seed for run in findings.runs[arm]})
    return Cell(str(n) if n == planned else f"{n} of {planned}", {"": n})
