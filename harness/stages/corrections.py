"""The cases in which training differs from release 0.1.0's, each with the reason that users get."""

from collections.abc import Collection

from harness.model.decoding import LONGEST_ANSWER
from harness.stages.run_spec import Inputs, RunSpec
from harness.stages.stage import Correction

_FAMILIES = {
    "modernbert": "ModernBERT now takes train.dropout, and has its own prediction head",
    "longformer": "Longformer now attends globally from the question, as its QA model does",
}


def family_corrections(inputs: Inputs) -> list[Correction]:
    reason = inputs.head and _FAMILIES.get(inputs.head.metadata.family)
    return [Correction("family", inputs.head, reason)] if reason else []


def head_corrections(run: RunSpec) -> list[Correction]:
    reason = "the span head of a model that is trained for QA is now kept"
    keeps = run.inputs.keeps_head(run.settings)
    return [Correction("span head", run.inputs.head, reason)] if keeps else []


def window_corrections(
    run: RunSpec, split: str, domains: Collection[str] | None
) -> list[Correction]:
    left_out = run.summary.unwindowed.get(split, {})
    if not any(domain in (domains or left_out) for domain in left_out):
        return []
    reason = f"answers of {split} that are whole in no window are now left out of training"
    return [Correction(f"{split} in no window", "left out", reason)]


def choice_corrections(
    run: RunSpec, split: str, domains: Collection[str] | None
) -> list[Correction]:
    """For a stage that chooses among its checkpoints on these domains of a split."""
    languages = {d: code for d, code in run.languages[split].items() if not domains or d in domains}
    found = []
    if languages:
        reason = f"checkpoints are now chosen by the rules of {split}'s languages"
        found.append(Correction("languages", languages, reason))
    if (longest := run.settings.max_answer_tokens) > LONGEST_ANSWER:
        reason = "the choice of checkpoint now follows a raised max_answer_tokens"
        found.append(Correction("longest answer", longest, reason))
    return found
