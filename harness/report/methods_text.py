"""What was done, in sentences: once at the top of a report, and for a paper's methods section."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from harness.analysis.findings import Findings
from harness.analysis.searches import trials_by_arm
from harness.analysis.sweeps import followers
from harness.report import wording
from harness.report.arm_table import shared_settings
from harness.report.wording import count, listing
from harness.store.entries import UNFINISHED, ArmInfo
from harness.store.history import FIRST_SEEDS
from harness.store.labels import value_text

_ADAPTATIONS = {"finetune": "fine-tune", "head": "adapt the span head of"}
_OTHER_TESTS = {
    "unpaired": "the seeds differ, so only questions are paired",
    "constant": "one side is a single fixed model, which is set against every seed of the other",
}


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
        lengths = sorted({_length(findings, arm) for arm in trained})
        yield f"We start from {listing(models)}, and train for {' or '.join(lengths)}."
        yield from _recipe(findings, trained)
    if outside := [findings.shown(arm) for arm in findings.arms if arm not in trained]:
        yield f"We score given predictions of {listing(outside)}."
    shots = {findings.setting(arm, "adapt.shots") for arm in trained}
    if drawn := sorted(count for count in shots if isinstance(count, int)):
        yield (
            f"Adaptation uses {' or '.join(map(str, drawn))} questions of each new domain, drawn "
            "by seed, with smaller draws inside larger ones."
        )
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
        yield f"Fine-tuning is repeated {times} times on each model, whose score is their mean."
    if findings.by_fold is not findings and trained:
        yield f"Each of {count(len(findings.domains), 'domain')} is left out of training in turn."
    failed = sum(run.status == "failed" for runs in findings.runs.values() for run in runs)
    diverged = sum(run.status == "diverged" for runs in findings.runs.values() for run in runs)
    if failed or diverged:
        yield f"Searches aside, {diverged} runs diverged (counted) and {failed} failed (left out)."


def _recipe(findings: Findings, arms: list[str]) -> Iterator[str]:
    """The settings that a reader would ask for. A grid's or a search's are told with it."""

    def agreed(name: str, among: list[str]) -> str | None:
        values = {value_text(findings.setting(arm, name)) for arm in among}
        return values.pop() if len(values) == 1 and findings.setting(among[0], name) else None

    stepping = [arm for arm in arms if findings.setting(arm, "train.max_steps") != 0]
    if (lr := agreed("train.lr", stepping)) and (size := agreed("train.batch_size", stepping)):
        yield f"The learning rate is {lr}, and a batch has {size} windows."
    for arm in arms:
        info, settings = findings.infos[arm], findings.runs[arm][0].settings
        weights = [name for name in settings if name.startswith("lambda_")]
        if weights and findings.grid_points(arm) == 1 and not (info.searched or info.condition):
            values = (f"{findings.shown(name)} = {value_text(settings[name])}" for name in weights)
            yield f"For {findings.shown(arm)}, {listing(values)}."
    for kind, what in _ADAPTATIONS.items():
        if own := [arm for arm in arms if findings.setting(arm, "adapt.kind") == kind]:
            names = dict.fromkeys(findings.shown(findings.infos[arm].stem) for arm in own)
            who = "each model" if own == arms else listing(names)
            epochs = kind == "finetune" and agreed("adapt.epochs", own)
            length = f", for {epochs} epoch{'s' * (float(epochs) != 1)}" if epochs else ""
            yield f"We then {what} {who} on the new domains' training questions{length}."


def _length(findings: Findings, arm: str) -> str:
    steps, epochs = (findings.setting(arm, f"train.{name}") for name in ("max_steps", "epochs"))
    return (
        count(steps, "step")
        if isinstance(steps, int)
        else f"{value_text(epochs)} epoch{'s' * (epochs != 1)}"
    )


def _budgets(findings: Findings) -> Iterator[str]:
    own, budgets = findings.by_fold, defaultdict[str, list[str]](list)

    def over(info: ArmInfo, keys: Iterable[str]) -> str:
        return listing(" = ".join(map(own.shown, (k, *followers(own, info, k)))) for k in keys)

    for arms in (arms for arms in own.families.values() if len(arms) > 1):
        info = own.infos[arms[0]]
        budgets[f"a grid of {len(arms)} points over {over(info, info.point)}"].append(info.stem)
    runs = Counter(entry.family for entry in own.results.entries if entry.trial is not None)
    for arm, trials in trials_by_arm(own.results).items():
        keys = over(own.infos[arm], dict.fromkeys(key for trial in trials for key in trial.params))
        search = f"a search of {count(runs[arm], 'run')} over {keys}"
        budgets[f"{search}, whose winner then ran on fresh seeds"].append(own.infos[arm].stem)
    for budget, arms in budgets.items():
        names = dict.fromkeys(map(own.shown, arms))
        yield f"For {'each of ' * (len(names) > 1)}{listing(names)}, we ran {budget}."


def _test(findings: Findings) -> Iterator[str]:
    domains = count(len(findings.domains), "domain")
    mean = f", as a mean over {domains}" * (len(findings.domains) > 1)
    yield f"We report {wording.measure(findings)}{mean}."
    if not (found := list(findings.comparisons.values())):
        return
    allowances = ["the repeated looks"] * bool(
        findings.manifest.max_seeds
        or any(len(h.looks) > 1 for h in findings.results.history.values())
    )
    allowances += ["the choice among a grid's points"] * any(
        findings.grid_points(arm) > 1 for arm in findings.arms
    )
    allowed = f", and allow for {listing(allowances)}" * bool(allowances)
    yield (
        f"Differences from {findings.shown(findings.reference)} are paired by seed and question. "
        "Their 95% intervals add the variance over seeds to that over questions, clustered by "
        f"passage and by repeated question{allowed}."
    )
    for test, how in _OTHER_TESTS.items():
        if arms := dict.fromkeys(findings.shown(c.a) for c in found if c.test == test):
            yield f"For {listing(arms)}, {how}."
    holm = (
        f"Verdicts use Holm's correction over {len(found)} comparisons, and we"
        if found[1:]
        else "We"
    )
    margin = f"{findings.manifest.margin:g} F1"
    yield f"{holm} call systems equivalent if they surely differ by less than {margin}."


def _compute(findings: Findings) -> str:
    """A stage that several runs share counts once."""
    ended = (run for run in findings.results.entries if run.status not in UNFINISHED)
    runs = [run for run in ended if not run.is_outside]
    stages = {r.key: r.seconds for run in runs for r in run.stages.values()}
    if not runs or not (device := findings.manifest.hardware.get("name")):
        return ""
    hours = sum(stages.values()) / 3600
    time = f"{hours:.1f} hours" if hours >= 1 else f"{60 * hours:.1f} minutes"
    return f"In all, {count(len(runs), 'run')} took {time} of worker time on {device}."
