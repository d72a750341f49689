"""Resolving a configuration against its data, its model and the hardware, on the driver.

Whatever can be known to be wrong is refused here, before any training.
"""

import functools
from dataclasses import replace
from pathlib import Path

from harness.data.sources import split_sources
from harness.data.trec import trec_files
from harness.engine.cache import StageCache
from harness.errors import InputError, unknown
from harness.model.hardware import Hardware
from harness.model.pretrained import Pretrained
from harness.settings import HEAD_LR, SCORED_SPLITS, Adapt, Settings, earlier_splits
from harness.stages.data import LeaksStage, QuestionsStage, TokensStage, TrecStage
from harness.stages.encoder import EncoderStage
from harness.stages.run_spec import Inputs, RunSpec
from harness.store.metadata import EncoderMetadata, LeaksMetadata, QuestionsMetadata
from harness.store.records import Record, content_key
from harness.study.arms import within
from harness.study.load import Study
from harness.study.space import Config


class Resolver:
    def __init__(
        self, study: Study, cache: StageCache, hardware: Hardware, weights: bool = False
    ) -> None:
        """`weights` is `RunSpec.with_weights`."""
        self.study, self.cache, self.hardware, self._weights = study, cache, hardware, weights
        self._encoder = functools.cache(self._prepare_encoder)
        self._inputs: dict[str, Inputs] = {}

    def resolve_arms(self) -> dict[str, list[RunSpec]]:
        """By arm: a fixed arm's one configuration, or a searched arm's extremes."""
        specs = {}
        for arm in self.study.arms:
            with within(f"arm {arm.info.name}"):
                specs[arm.info.name] = [self.resolve_run(arm.info.name, c) for c in arm.corners]
        return specs

    def resolve_run(self, arm: str, config: Config) -> RunSpec:
        settings = config.settings
        _check_settings(settings)
        typing = settings.question_types
        typing_sources = (typing.trec, typing.model) if config.needs_types else None
        key = content_key([settings.data, settings.model, settings.keep_leaks, typing_sources])
        if key not in self._inputs:
            self._inputs[key] = self._prepare(config)
        inputs = self._inputs[key]
        _check_fit(config, inputs)
        precision = self.hardware.precision(settings.precision)
        compiles = settings.compile and self.hardware.device == "cuda"
        if compiles and precision != "bf16":
            raise InputError("compile needs bf16, since flash attention has no fp32 form.")
        adapt = _adaptation(config, inputs)
        settings = replace(settings, precision=precision, compile=compiles, adapt=adapt)
        config = replace(config, settings=settings)
        return RunSpec(arm, config, inputs, self.hardware.device, with_weights=self._weights)

    def check_without_data(self, config: Config) -> None:
        _check_settings(config.settings)
        _check_length(config.settings, self._encoder(config.settings.model))

    def _prepare(self, config: Config) -> Inputs:
        settings = config.settings
        sources = split_sources(settings.data, self.study.base)
        questions = {s: self.cache.prepare(QuestionsStage(files)) for s, files in sources.items()}
        if "id_train" not in questions:
            raise InputError("data has no id_train split to train on.")
        inputs = self._tokenised(questions, settings.model)
        _check_labels(inputs)
        if inputs.reported and not settings.keep_leaks:
            earlier = [questions[s] for s in earlier_splits(inputs.reported) if s in questions]
            leaks = self.cache.prepare(LeaksStage(questions[inputs.reported], earlier))
            inputs = replace(inputs, leaks=leaks)
            _check_leaks(inputs, leaks)
        if config.needs_types and not inputs.has_types():
            typing = settings.question_types
            files = trec_files(
                self.study.base / Path(typing.trec).expanduser() if typing.trec else None
            )
            trec = {f"trec_{part}": self.cache.prepare(TrecStage(f)) for part, f in files.items()}
            model = typing.model or settings.model
            inputs = replace(inputs, typing=self._tokenised(questions | trec, model))
        return inputs

    def _tokenised(self, questions: dict[str, Record[QuestionsMetadata]], model: str) -> Inputs:
        encoder = self._encoder(model)
        tokens = {s: self.cache.prepare(TokensStage(q, encoder)) for s, q in questions.items()}
        return Inputs(encoder, questions, tokens)

    def _prepare_encoder(self, model: str) -> Record[EncoderMetadata]:
        stage = EncoderStage(Pretrained.find(model, self.study.base))
        # Workers could not make it again, so its weights are checked here.
        self.cache.with_weights.add(stage.key({}))
        return self.cache.prepare(stage)


def _check_settings(settings: Settings, special_tokens: int = 3) -> None:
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


def _check_labels(inputs: Inputs) -> None:
    for split in inputs.questions:
        for domain, counts in inputs.domains(split).items():
            if split not in SCORED_SPLITS and not counts.labelled:
                raise InputError(f"{split}/{domain} has no answers, so it cannot be trained on.")
            if counts.no_span == counts.labelled > 0:
                raise InputError(f"none of the answers of {split}/{domain} is in its context.")
    if not inputs.reported:
        raise InputError("data needs an id_val, ood_val or ood_test split with answers to score.")


def _check_leaks(inputs: Inputs, leaks: Record[LeaksMetadata]) -> None:
    split = inputs.reported or ""
    for domain, counts in inputs.domains(split).items():
        if counts.labelled and leaks.metadata.domains[domain] == counts.questions:
            raise InputError(
                f"every question of {split}/{domain} is also in a training or selection split, "
                "so nothing is left to report on. Use other files, or set keep_leaks: true."
            )


def _check_length(settings: Settings, encoder: Record[EncoderMetadata]) -> None:
    if settings.windows.length > encoder.metadata.max_length:
        raise InputError(
            f"windows.length is {settings.windows.length}, but {settings.model} takes at most "
            f"{encoder.metadata.max_length} tokens."
        )


def _check_fit(config: Config, inputs: Inputs) -> None:
    settings = config.settings
    _check_length(settings, inputs.encoder)
    _check_settings(settings, len(inputs.tokens["id_train"].metadata.template))
    domains, wanted = inputs.domains("id_train"), settings.train.domains
    if wanted is not None and not wanted:
        raise InputError("train.domains must name at least one domain.")
    for name in set(wanted or ()) - domains.keys():
        raise unknown("domain in train.domains:", name, domains)
    trained, layers = set(wanted or domains), inputs.encoder.metadata.layers
    if settings.train.mix_ood:
        _check_mixing(config, inputs)
        trained.update(inputs.domains("ood_train"))
    if settings.train.reinit_layers and inputs.encoder.metadata.shares_layers:
        raise InputError(
            f"train.reinit_layers is set, but {settings.model}'s layers share weights."
        )
    if settings.train.reinit_layers > layers:
        raise InputError(
            f"train.reinit_layers is {settings.train.reinit_layers}, but {settings.model} has "
            f"{layers} layers."
        )
    try:
        options = config.method_options()
    except ValueError as error:
        raise InputError(f"{settings.method}: {error}") from None
    config.method.check(options, len(trained), layers)


def _check_mixing(config: Config, inputs: Inputs) -> None:
    if "ood_train" not in inputs.questions:
        raise InputError("train.mix_ood is set, but data has no ood_train split.")
    if config.needs_types and inputs.has_types() and not inputs.has_types("ood_train"):
        raise InputError(
            "train.mix_ood needs a type for each question of ood_train, since id_train brings "
            "its own types."
        )


def _adaptation(config: Config, inputs: Inputs) -> Adapt:
    adapt, has_data = config.settings.adapt, "ood_train" in inputs.questions
    if adapt.kind == "finetune" and not has_data:
        raise InputError("adapt.kind is finetune, but data has no ood_train split.")
    kind = adapt.kind or (config.method.adaptation if has_data else "none")
    # Only what the kind reads is kept, so that the rest cannot tell equal runs apart.
    if kind == "finetune":
        lr = adapt.lr or config.settings.train.lr
        return replace(adapt, kind=kind, lr=lr, steps=Adapt.steps, support_size=Adapt.support_size)
    if kind == "head":
        lr = adapt.lr or getattr(config.method_options(), "inner_lr", HEAD_LR)
        return Adapt(kind=kind, lr=lr, steps=adapt.steps, support_size=adapt.support_size)
    return Adapt(kind="none")
