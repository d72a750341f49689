"""Settings that have no effect where they stand."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from harness.data.trec import class_name
from harness.errors import InputError
from harness.settings import Settings
from harness.stages.run_spec import RunSpec
from harness.study.arms import OUTSIDE_SETTINGS
from harness.study.fields import settings_of
from harness.study.load import Study

_ADAPT_READS = {
    "finetune": ("shots", "lr", "epochs", "batch_size", "eval_every", "per_domain", "repeats"),
    "head": ("shots", "lr", "steps", "support_size"),
    "none": (),
}


def unused_settings(run: RunSpec) -> dict[str, str]:
    """Those that could change, alone, and leave this run's scores as they are, with the reasons."""
    unused = {name: reason for holds, reason, *names in _rules(run) if holds for name in names}
    return unused | dict(run.config.method.unused_options(run.config.method_options()))


def _rules(run: RunSpec) -> Iterator[tuple[object, str, *tuple[str, ...]]]:
    """A condition, its reason, and the settings that it leaves without effect."""
    settings, inputs, summary = run.settings, run.inputs, run.summary
    adapt, head = settings.adapt, inputs.head and inputs.head.metadata
    yield settings.head == "linear", "the span head is linear", "head_depth", "head_width"
    yield settings.head == "mlp", "an MLP head is always fresh", "fresh_head"
    yield head and not head.is_trained, "the model has no span head to keep", "fresh_head"
    yield head and not head.has_dropout, "the model has no dropout", "train.dropout"
    yield run.device == "cpu", "the runs are on a CPU", "compile"
    yield not inputs.has_leaks, "no question is leaked", "keep_leaks"
    is_alone = summary.training_domains == 1 and not run.transforms
    yield is_alone, "there is one training domain", "train.balanced"
    yield settings.train.max_steps is not None, "train.max_steps is set", "train.epochs"
    # Fine-tuning follows the rest of the training recipe.
    recipe = ["train.balanced"] if adapt.kind == "finetune" else _group("train")
    yield not run.trains, "train.max_steps is 0", *(n for n in recipe if n != "train.max_steps")
    yield not inputs.has_unanswerable(), "no labelled file lacks an answer", "unanswerable"
    yield (
        not run.chooses_checkpoint,
        "no checkpoint is chosen on id_val before the end",
        "train.eval_every",
    )
    if not run.transforms:
        yield (
            not summary.splits_passages,
            "every passage fits in one window",
            "windows.length",
            "windows.stride",
        )
        is_roomy = settings.windows.question_tokens >= summary.longest_question
        yield is_roomy, "no question is that long", "windows.question_tokens"

    reads = ("kind", *_ADAPT_READS[adapt.kind or "none"], *["shots"] * (adapt.shots == 0))
    unread = [name for name in _group("adapt") if name.partition(".")[2] not in reads]
    yield True, "adapt.shots is 0" if adapt.shots == 0 else f"adapt.kind is {adapt.kind}", *unread
    yield (
        adapt.kind == "head" and not adapt.steps,
        "adapt.steps is 0",
        "adapt.lr",
        "adapt.support_size",
    )
    is_plain = run.config.options.get("inner_steps") == 0
    is_rate_read = (
        adapt.kind == "head" and adapt.steps and adapt.lr == run.config.options.get("inner_lr")
    )
    yield is_plain and not is_rate_read, "inner_steps is 0", "inner_lr"
    if adapt.kind == "finetune":
        chooses = any(map(run.chooses_adapt_step, summary.adapt_windows))
        yield not chooses, "no step is chosen on ood_val before the end", "adapt.eval_every"

    classifier = [f"question_types.{name}" for name in ("trec", "model", "epochs", "lr")]
    yield not inputs.typing, "the data brings its own question types", *classifier
    can_regroup = any(class_name(name, "merged") != name for name in summary.types)
    yield not can_regroup, "the types have no finer classes, and no ABBR", "question_types.classes"
    yield (
        not run.config.needs_types,
        "the method needs no question types",
        *_group("question_types"),
    )


def _group(name: str) -> list[str]:
    return [setting for setting in settings_of(Settings) if setting.startswith(f"{name}.")]


def check_varied(study: Study, specs: Mapping[str, list[RunSpec]]) -> None:
    """Refuse a grid or a range that has no effect at any point of any arm that it reaches."""
    reasons: dict[tuple[str, str], set[str | None]] = defaultdict(set)
    for arm in study.arms:
        for unused in map(unused_settings, specs[arm.info.name] if arm.varied else ()):
            for name, owner in arm.varied.items():
                reasons[owner, name].add(unused.get(name))
    for (owner, name), found in reasons.items():
        if name == "language":
            raise InputError(f"{owner} varies language, which would choose the kindest metric.")
        if name == "unanswerable":
            raise InputError(f"{owner} varies unanswerable, which is a fact about the files.")
        if name == "adapt.repeats":
            raise InputError(f"{owner} varies adapt.repeats, which changes only a score's noise.")
        if None not in found and not any(name in arm.followed for arm in study.arms):
            raise InputError(
                f"{owner} varies {name}, which has no effect at any point, since "
                f"{' or '.join(sorted(map(str, found)))}. Its runs would all be the same."
            )


def unused_notes(study: Study, specs: Mapping[str, list[RunSpec]], partly: bool) -> Iterator[str]:
    """On the settings that no arm uses, and with `partly` also on those that only some use."""
    arms: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    used = set()
    for arm in study.arms:
        runs = specs[arm.info.name]
        unused = list(map(unused_settings, runs))
        for name in arm.space.given:
            reasons = [
                found.get(name)
                if name in run.values
                else f"{run.settings.method} has no such option"
                for run, found in zip(runs, unused, strict=True)
            ]
            if None in reasons or name in arm.followed:
                used.add(name)
            else:
                arms[name, str(reasons[0])][arm.info.family] = None
    if not study.arms and (idle := sorted(study.shared.keys() - OUTSIDE_SETTINGS)):
        yield f"No arm runs here, so these have no effect: {', '.join(idle)}."
    for (name, reason), families in arms.items():
        # A limit on windows that the data does not reach has still been kept.
        if partly or (name not in used and not name.startswith("windows.")):
            where = f" in {', '.join(families)}" if name in used else ""
            yield f"{name} has no effect{where}, since {reason}."
