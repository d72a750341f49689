"""Refusing a configuration that cannot work, or that would mislead, before any training."""

from collections.abc import Collection

from harness.data.trec import class_name
from harness.errors import InputError, unknown
from harness.settings import SCORED_SPLITS, Settings
from harness.stages.run_spec import Inputs, RunSpec, Splits
from harness.store.metadata import EncoderMetadata
from harness.study.space import Config


def check_settings(settings: Settings, encoder: EncoderMetadata, special_tokens: int = 3) -> None:
    """The rules that need no data."""
    windows = settings.windows
    room = windows.length - windows.question_tokens - special_tokens
    if windows.stride >= room:
        raise InputError(
            f"windows.stride is {windows.stride}, but it must be below the {room} context tokens "
            f"that windows.length {windows.length} leaves after a question of "
            f"windows.question_tokens {windows.question_tokens}."
        )
    if not settings.min_answer_tokens <= settings.max_answer_tokens:
        raise InputError("min_answer_tokens must not be above max_answer_tokens.")
    if windows.length > encoder.max_length:
        raise InputError(
            f"windows.length is {windows.length}, but {settings.model} takes at most "
            f"{encoder.max_length} tokens."
        )
    if settings.train.reinit_layers and encoder.shares_layers:
        raise InputError(
            f"train.reinit_layers is set, but {settings.model}'s layers share weights."
        )
    if settings.train.reinit_layers > encoder.layers:
        raise InputError(
            f"train.reinit_layers is {settings.train.reinit_layers}, but {settings.model} has "
            f"{encoder.layers} layers."
        )


def check_labels(inputs: Splits) -> None:
    for split in inputs.questions:
        for domain, counts in inputs.domains(split).items():
            if split not in SCORED_SPLITS and not counts.labelled:
                raise InputError(f"{split}/{domain} has no answers, so it cannot be trained on.")
            if counts.labelled < counts.questions and inputs.labelled(split):
                amount = (
                    f"{counts.questions - counts.labelled:,} questions without"
                    if counts.labelled
                    else "no"
                )
                raise InputError(
                    f"{split}/{domain} has {amount} answers, though the rest of {split} has them, "
                    "so its scores would leave those out. Label them, or remove them."
                )
            if counts.no_span == counts.labelled > 0:
                raise InputError(f"none of the answers of {split}/{domain} is in its context.")
    if not inputs.reported:
        raise InputError("data needs an id_val, ood_val or ood_test split with answers to score.")


def check_leaks(inputs: Splits) -> None:
    split = inputs.reported or ""
    for domain, leaked in inputs.leaks.metadata.domains.items() if inputs.leaks else ():
        if leaked == inputs.domains(split)[domain].questions:
            raise InputError(
                f"every question of {split}/{domain} is also in a training or selection split, "
                "so nothing is left to report on. Use other files, or set keep_leaks: true."
            )


def check_training(config: Config, splits: Splits) -> None:
    settings, train = config.settings, config.settings.train
    if train.max_steps == 0:
        parts = {
            f"method: {settings.method}": settings.method != "baseline",
            "probes": settings.probes,
        }
        parts |= {
            "train.mix_ood": bool(train.mix_ood),
            "train.reinit_layers": bool(train.reinit_layers),
        }
        for name in filter(parts.get, parts):
            raise InputError(f"train.max_steps is 0, so {name} cannot take effect.")
    elif "id_train" not in splits.questions:
        raise InputError(
            "data has no id_train split to train on. To score a model as it is, set "
            "train.max_steps: 0."
        )
    if train.mix_ood and (settings.holdout or settings.adapt.shots is not None):
        raise InputError(
            "train.mix_ood trains on all of ood_train, which holdout and shots forbid."
        )
    if train.domains and settings.holdout:
        raise InputError("train.domains cannot be set under holdout, which decides the domains.")


def check_untrained(run: RunSpec) -> None:
    if run.trains:
        return
    if not (run.fixed or run.adapts or run.settings.adapt.shots == 0):
        raise InputError(
            f"train.max_steps is 0 and nothing is adapted, but {run.labels['model']} has no "
            "trained span head here, so its answers would be random."
        )
    if run.adapts and not run.inputs.questions.keys() & {"id_train", "ood_train"}:
        raise InputError("adapt.kind is head, but data has no split to adapt on.")


def check_fit(config: Config, inputs: Inputs) -> None:
    settings, encoder = config.settings, inputs.encoder.metadata
    check_settings(settings, encoder, len(next(iter(inputs.tokens.values())).metadata.template))
    if inputs.keeps_head(settings) and inputs.head and not inputs.head.metadata.can_keep:
        raise InputError(
            f"{settings.model} is trained for QA, but its span head is missing, or of a kind that "
            "cannot be kept. Set fresh_head: true to train a new one."
        )
    domains, wanted = inputs.domains("id_train"), settings.train.domains
    if wanted is not None and not wanted:
        raise InputError("train.domains must name at least one domain.")
    for name in set(wanted or ()) - domains.keys():
        raise unknown("domain in train.domains:", name, domains)
    if settings.train.mix_ood:
        _check_mixing(config, inputs)
    try:
        config.method_options()
    except ValueError as error:
        raise InputError(f"{settings.method}: {error}") from None


def check_types(settings: Settings, types: Collection[str]) -> None:
    classes = {class_name(name, settings.question_types.classes) for name in types}
    if len(classes) < 2:
        raise InputError(
            f"{settings.method} needs at least two question types, but every question that it "
            f"would learn them from has the type {classes.pop()!r}. Remove the `type` field to "
            "have them model-labelled."
        )


def check_per_domain(inputs: Inputs) -> None:
    """A model serves the domain of its very name, so a slip in a name would leave it unused."""
    adapted = inputs.domains("ood_train").keys()
    splits = [split for split in reversed(SCORED_SPLITS[1:]) if split in inputs.questions]
    for split in splits or SCORED_SPLITS[:1]:
        scored = inputs.domains(split).keys()
        if (unserved := scored - adapted) and adapted - scored:
            raise InputError(
                f"adapt.per_domain makes models for {', '.join(adapted)}, the domains of "
                f"ood_train, but {split} has {', '.join(sorted(unserved))} and lacks "
                f"{', '.join(sorted(adapted - scored))}. Give a domain one name in every split."
            )


def check_teacher(student: RunSpec, teacher: RunSpec) -> None:
    tokenizers = (run.inputs.encoder.files["tokenizer.json"] for run in (student, teacher))
    if len(set(tokenizers)) > 1:
        raise InputError(f"it depends on {teacher.arm}, whose model has another tokenizer.")
    if teacher.inputs.encoder.metadata.max_length < student.settings.windows.length:
        raise InputError(f"it depends on {teacher.arm}, whose model takes no windows this long.")
    if teacher.settings.train.mix_ood and not student.settings.train.mix_ood:
        raise InputError(
            f"it depends on {teacher.arm}, which trains on ood_train, so its own zero-shot scores "
            "would not be that. Set train.mix_ood on both arms, or on neither."
        )


def _check_mixing(config: Config, inputs: Inputs) -> None:
    if "ood_train" not in inputs.questions:
        raise InputError("train.mix_ood is set, but data has no ood_train split.")
    if config.needs_types and inputs.has_types() and not inputs.has_types("ood_train"):
        raise InputError(
            "train.mix_ood needs a type for each question of ood_train, since id_train brings "
            "its own types."
        )
