"""Phrases that tables, the page and the terminal share."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from harness.analysis.comparison import Judgement
from harness.analysis.findings import Findings
from harness.model.languages import scoring_rules
from harness.report.table import formatted
from harness.store import roles
from harness.store.entries import STAGE_NAMES

SYNTHETIC = "The data is synthetic: these scores show the harness at work, not how methods rank."
SPLIT_NAMES = {
    "id_val": "in-domain validation",
    "ood_val": "out-of-domain validation",
    "ood_test": "out-of-domain test",
}
_CHECKPOINTS = {
    "train": ("training checkpoints", "id_val"),
    "adapt": ("fine-tuning steps", "ood_val"),
}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listing(names: Iterable[str], most: int = 6) -> str:
    names = list(names)
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} others"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def measure(findings: Findings, stage: str | None = None, metric: str = "f1") -> str:
    """Nothing says whether outside predictions were adapted."""
    when = "" if findings.is_outside else f"{STAGE_NAMES[stage or findings.stage]} "
    return f"{when}{metric.upper()} on {_place(findings)}"


def _place(findings: Findings) -> str:
    is_held_out = findings.by_fold is not findings and findings.split == "ood_test"
    return "the held-out domain" if is_held_out else findings.split


def in_words(text: str) -> str:
    """With the splits called as a paper would call them."""
    splits = "|".join(SPLIT_NAMES)
    return re.sub(rf"(?<= on )({splits})\b", lambda name: f"the {SPLIT_NAMES[name[0]]} set", text)


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def interval(judged: Judgement) -> str:
    if judged.low is None or judged.high is None:
        return "no interval"
    return f"[{formatted(judged.low)}, {formatted(judged.high)}]"


def p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def remedy(judged: Judgement) -> str:
    """What would settle an undecided comparison."""
    if judged.verdict != "undecided":
        return ""
    if not judged.finished:
        return "runs are still to come"
    if judged.low is None:
        return "one seed gives no interval"
    if judged.more_seeds is None:
        return "needs more test questions"
    seeds = count(judged.more_seeds, "more seed")
    return f"needs about {seeds}" if judged.would_settle else f"{seeds} would narrow it"


def selection_rule(findings: Findings) -> str:
    """What was chosen on what, and whether that flatters the scores on the split shown."""
    manifest = findings.manifest
    stages = (
        r for arm in findings.arms for e in findings.scored(arm) for r in e.stages.fitted.values()
    )
    # A stage that ends before its first evaluation has one checkpoint, and chooses nothing.
    chose = {record.kind for record in stages if len(record.metadata.val_f1) > 1}
    choices = [choice for kind, choice in _CHECKPOINTS.items() if kind in chose]
    tuned = ["grid points (†)"] * any(findings.grid_points(arm) > 1 for arm in findings.runs)
    tuned += ["search winners"] * any(arm.searched for arm in manifest.arms)
    role = roles.score(findings.stage, findings.split)
    scored = (findings.scored(arm)[0].stages[role].metadata for arm in findings.arms)
    choices += (
        ("the no-answer threshold", s) for s in sorted({m.threshold_split for m in scored} - {""})
    )
    if tuned:
        by = f"{listing(tuned)} by {STAGE_NAMES[findings.selection_stage]} F1"
        choices.append((by, manifest.selection_split))
    rule = f"Chosen: {'; '.join(f'{what} on {split}' for what, split in choices)}. " * bool(choices)
    if findings.split in {manifest.selection_split, *(split for _, split in choices)}:
        return f"{rule}{findings.split} is also chosen on, so its scores may be optimistic."
    here = " here" * any(runs and runs[0].is_outside for runs in findings.runs.values())
    return f"{rule}Nothing is chosen{here} on {_place(findings)}."


def leak_note(findings: Findings) -> str:
    records = (
        [runs[0].stages.get(roles.LEAKS) for runs in findings.folds(a)] for a in findings.arms
    )
    counts = {
        sum(sum(r.metadata.domains.values()) for r in own if r) for own in records if any(own)
    }
    if not any(counts):
        return ""
    amount = f"{'Up to ' * (len(counts) > 1)}{count(max(counts), 'question')}"
    return (
        f"{amount} left out of {findings.manifest.reported_split}: an earlier split has them too."
    )


def language_note(findings: Findings) -> str:
    role = roles.score(findings.stage, findings.split)
    scored = (own[0].stages[role].metadata for a in findings.arms for own in findings.folds(a))
    return scoring_rules({d: code for scores in scored for d, code in scores.languages.items()})


def _mixed_code(findings: Findings) -> Iterator[str]:
    for arm in findings.arms:
        seeds = defaultdict(list)
        trained = [(run.seed, run.stages.get(roles.TRAIN)) for run in findings.scored(arm)]
        for seed, record in trained:
            seeds[record and record.code].append(seed)
        if len(seeds) > 1:
            versions = [set((record.sources or {}).items()) for _, record in trained if record]
            files = sorted({file for file, _ in set.union(*versions) - set.intersection(*versions)})
            groups = " against ".join(", ".join(map(str, group)) for group in seeds.values())
            named = f", in {listing(files)}" if files else ""
            yield f"The runs of {arm} differ in code{named}: seeds {groups}."


def _single_types(findings: Findings) -> Iterator[str]:
    role = roles.types("id_train")
    runs = (findings.scored(arm)[0] for arm in findings.arms)
    for run in {run.stages[role].digest: run for run in runs if role in run.stages}.values():
        types = findings.results.scan(run, role, "types.parquet").select("type").unique().collect()
        if len(types) == 1:
            yield (
                f"The classifier gave every training question the type {types.item()}, so the "
                "friendly discriminator had nothing to tell apart. Raise question_types.epochs."
            )


def caveats(findings: Findings) -> list[str]:
    """What a reader must know before trusting any number."""
    statuses = Counter(entry.status for runs in findings.runs.values() for entry in runs)
    waiting = [arm for arm, runs in findings.runs.items() if not runs]
    unfinished = statuses["pending"] + statuses["running"]
    lost = sum(e.status == "failed" and e.trial is not None for e in findings.results.entries)
    shown = set(findings.shown.arms(findings.runs))
    hidden = [arm for arm in findings.runs if arm not in shown]
    notes = [
        findings.manifest.note,
        findings.manifest.synthetic and SYNTHETIC,
        *findings.manifest.caveats,
        language_note(findings),
        hidden and f"report.arms hides {listing(hidden)}, which still count in Holm's correction.",
        *_mixed_code(findings),
        *_single_types(findings),
        unfinished
        and f"Unfinished: {unfinished} of {count(statuses.total(), 'run')} still to come.",
        waiting and f"No runs until a search has a winner: {listing(waiting)}.",
        lost and f"In searches, {count(lost, 'run')} failed.",
        statuses["failed"] and f"{count(statuses['failed'], 'run')} failed, counted in no mean.",
        statuses["diverged"]
        and f"{count(statuses['diverged'], 'run')} diverged (‡), counted in every mean.",
    ]
    return [note for note in notes if note and isinstance(note, str)]
