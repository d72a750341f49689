"""What was done, in sentences: once at the top of a report, and for a paper's methods section."""

from collections.abc import Iterator

from harness.analysis.findings import Findings
from harness.analysis.searches import trials_by_arm
from harness.report import wording
from harness.report.arm_table import shared_settings
from harness.report.wording import count, listing
from harness.store.history import FIRST_SEEDS


def setup(findings: Findings) -> str:
    """What holds for every table."""
    shared = shared_settings(findings, findings.runs)
    parts = [f"{name.capitalize()}: {value}." for name, value in shared.items()]
    parts += wording.selection_rule(findings), wording.leak_note(findings)
    return " ".join(filter(None, parts))


def paragraph(findings: Findings) -> str:
    if not findings.arms:
        return ""
    rule = wording.selection_rule(findings).replace(" (†)", "")
    rule = rule.replace("Chosen:", "We chose").replace(";", ",")
    parts = *_runs(findings), *_budgets(findings), rule, *_test(findings), _compute(findings)
    return wording.in_words(" ".join(filter(None, parts)))


def _runs(findings: Findings) -> Iterator[str]:
    trained = [arm for arm in findings.arms if not findings.runs[arm][0].is_outside]
    if models := sorted({str(findings.setting(arm, "model")) for arm in trained}):
        yield f"We start from {listing(models)}."
    counts = sorted({len(findings.by_domain(arm)) for arm in findings.arms})
    seeds = count(counts[-1], "seed") if len(counts) == 1 else f"{counts[0]} to {counts[-1]} seeds"
    yield f"Each system has {seeds}."
    if most := findings.manifest.max_seeds:
        yield (
            f"From {min(FIRST_SEEDS, most)} on, seeds were added one at a time until a comparison "
            f"was decided or could no longer be, up to {most}."
        )
    if repeats := sorted({findings.runs[arm][0].repeats for arm in trained} - {1}):
        times = " or ".join(map(str, repeats))
        yield f"A model that is fine-tuned is so {times} times, and its score is their mean."
    if findings.by_fold is not findings:
        yield f"Each of {count(len(findings.domains), 'domain')} is left out of training in turn."
    failed = sum(run.status == "failed" for runs in findings.runs.values() for run in runs)
    diverged = sum(run.status == "diverged" for runs in findings.runs.values() for run in runs)
    if failed or diverged:
        yield f"Of the runs, {diverged} diverged and are counted, and {failed} failed and are not."


def _budgets(findings: Findings) -> Iterator[str]:
    own, budgets = findings.by_fold, dict[str, list[str]]()
    for arms in (arms for arms in own.families.values() if len(arms) > 1):
        info = own.infos[arms[0]]
        grid = f"a grid of {len(arms)} points over {listing(map(own.shown, info.point))}"
        budgets.setdefault(grid, []).append(info.stem)
    for arm, trials in trials_by_arm(findings.results).items():
        names = dict.fromkeys(own.shown(name) for trial in trials for name in trial.params)
        runs = count(sum(len(trial.scores) for trial in trials), "run")
        search = f"a search of {runs} over {listing(names)}, whose winner then ran on fresh seeds"
        budgets.setdefault(search, []).append(own.infos[arm].stem)
    for budget, arms in budgets.items():
        names = dict.fromkeys(map(own.shown, arms))
        yield f"We tuned {listing(names)}{' each' * (len(names) > 1)} by {budget}."


def _test(findings: Findings) -> Iterator[str]:
    domains = count(len(findings.domains), "domain")
    yield f"We report {wording.measure(findings)}, as a mean over {domains}."
    if not (found := list(findings.comparisons.values())):
        return
    tests = {c.test for c in found}
    paired = "question" if "unpaired" in tests else "seed and question"
    allowances = ["the repeated looks"] * bool(
        findings.manifest.max_seeds
        or any(len(h.looks) > 1 for h in findings.results.history.values())
    )
    allowances += ["the choice among a grid's points"] * any(
        findings.grid_points(arm) > 1 for arm in findings.arms
    )
    yield (
        f"Differences from {findings.shown(findings.reference)} are paired by {paired}. Their 95% "
        "intervals add the variance over seeds to that over questions, clustered by passage and by "
        f"repeated question{', and allow for ' * bool(allowances)}{listing(allowances)}."
    )
    holm = (
        f"Verdicts use Holm's correction over {len(found)} comparisons, and we"
        if found[1:]
        else "We"
    )
    margin = f"{findings.manifest.margin:g} F1"
    yield f"{holm} call systems equivalent if they surely differ by less than {margin}."


def _compute(findings: Findings) -> str:
    """A stage that several runs share counts once."""
    runs = [run for run in findings.results.entries if not run.is_outside]
    stages = {r.key: r.seconds for run in runs for r in run.stages.values()}
    if not runs or not (device := findings.manifest.hardware.get("name")):
        return ""
    hours = sum(stages.values()) / 3600
    time = f"{hours:.1f} hours" if hours >= 1 else f"{60 * hours:.1f} minutes"
    return f"In all, {count(len(runs), 'run')} took {time} of worker time on {device}."
