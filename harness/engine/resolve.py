"""Resolving a configuration against its data, its model and the hardware, on the driver."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from harness.data.trec import trec_files
from harness.engine import checks
from harness.engine.cache import StageCache
from harness.engine.data_summary import caveats_of, summarise
from harness.engine.dependencies import dependency_files, named_weights
from harness.engine.kernels import choose_precision, possible_kernels
from harness.engine.outside import lacking_folds, outside_runs
from harness.engine.splits import prepare_splits, splits_key
from harness.errors import InputError, unknown, within
from harness.methods.dependencies import TrainedArm
from harness.methods.registry import imports_of
from harness.model.hardware import Hardware
from harness.model.languages import check_languages
from harness.model.pretrained import Pretrained
from harness.notes import note
from harness.settings import HEAD_LR, Adapt, Settings
from harness.stages.data import TokensStage, TrecStage
from harness.stages.encoder import EncoderStage
from harness.stages.files import FileStage
from harness.stages.run_spec import DataSummary, Inputs, RunSpec, Splits
from harness.stages.span_head import HeadStage
from harness.store.entries import RunEntry
from harness.store.metadata import QuestionsMetadata
from harness.store.records import Record, content_key
from harness.study.load import Study
from harness.study.space import Config


class Resolver:
    def __init__(
        self, study: Study, stages: StageCache, hardware: Hardware, weights: bool = False
    ) -> None:
        """`weights` is `RunSpec.with_weights`."""
        self.study, self.cache, self.hardware, self._weights = study, stages, hardware, weights
        self.caveats: dict[str, None] = {}
        """What the report is to say too."""
        self._model = cache(self._prepare_model)
        self._file = cache(
            lambda asked: stages.prepare(FileStage(dependency_files(asked, study.base)))
        )
        self._inputs: dict[str, Inputs] = {}
        self._splits: dict[str, Splits] = {}
        self._summaries: dict[object, DataSummary] = {}

    def caveat(self, text: str) -> None:
        self.caveats[text] = None
        note(text)

    def resolve_arms(self) -> dict[str, list[RunSpec]]:
        """By arm: a fixed arm's one configuration, or a searched arm's extremes."""
        specs = {}
        for arm in self.study.arms:
            with within(f"arm {arm.info.name}"), imports_of(arm.space.plugins):
                specs[arm.info.name] = [self.resolve_run(arm.info.name, c) for c in arm.corners]
        self.cache.published.check(specs, self.cache.staleness.choices)
        return specs

    def resolve_outside(self) -> list[RunEntry]:
        """The runs of the arms of predictions, which are finished as soon as they are read."""
        runs = []
        for arm in self.study.outside:
            with within(f"arm {arm.info.name}"):
                splits = self.splits(arm.corners[0].settings)
                runs += outside_runs(arm, splits, self.study.base, self.cache, self.caveat)
        for text in lacking_folds(self.study.outside, runs):
            self.caveat(text)
        if names := list(dict.fromkeys(arm.info.stem for arm in self.study.outside)):
            self.caveat(
                f"What outside predictions were trained, adapted or chosen on is not known here: "
                f"{', '.join(names)}."
            )
        return runs

    def check_languages(self) -> None:
        """Once every arm's data is known."""
        domains = {
            d for own in self._splits.values() for s in own.questions for d in own.domains(s)
        }
        for config in (config for arm in self.study.all_arms for config in arm.corners):
            check_languages(config.settings.language, domains)

    def splits(self, settings: Settings) -> Splits:
        if (key := splits_key(settings)) not in self._splits:
            self._splits[key] = prepare_splits(settings, self.study, self.cache)
        return self._splits[key]

    def resolve_run(self, arm: str, config: Config, needed_by: tuple[str, ...] = ()) -> RunSpec:
        settings, typing = config.settings, config.settings.question_types
        self.check_without_data(config)
        typing_sources = (typing.trec, typing.model) if config.needs_types else None
        key = content_key([splits_key(settings), settings.model, typing_sources])
        checks.check_training(config, self.splits(settings))
        if key not in self._inputs:
            self._inputs[key] = self._prepare(config)
        inputs = self._inputs[key]
        checks.check_fit(config, inputs)
        precision = choose_precision(config, self.hardware)
        kernels = possible_kernels(config, self.hardware, precision)
        compiles = bool(settings.compile and kernels.compiled)
        adapt = _adaptation(config, inputs)
        settings = replace(settings, precision=precision, compile=compiles, adapt=adapt)
        config = replace(config, settings=settings)
        run = RunSpec(
            arm, config, inputs, self.hardware.device, with_weights=self._weights, kernels=kernels
        )
        checks.check_untrained(run)
        summary, layers = self._summary(key, run), inputs.encoder.metadata.layers
        config.method.check(config.method_options(), summary.training_domains, layers)
        run = self._with_dependencies(replace(run, summary=summary), needed_by)
        return replace(run, published_as=self.cache.published.config_id(run))

    def check_without_data(self, config: Config) -> None:
        checks.check_settings(config.settings, self._model(config.settings.model).encoder.metadata)

    def _prepare(self, config: Config) -> Inputs:
        settings, prepare = config.settings, self.cache.prepare
        splits = self.splits(settings)
        questions = splits.questions
        inputs = self._tokenised(questions, settings.model)
        inputs = replace(inputs, leaks=splits.leaks, has_leaks=splits.has_leaks)
        if config.needs_types and not inputs.has_types():
            if any(counts.typed for counts in inputs.domains("id_train").values()):
                note(
                    "Only some questions of id_train have a type, so all get a model-labelled one."
                )
            typing = settings.question_types
            files = trec_files(
                self.study.base / Path(typing.trec).expanduser() if typing.trec else None
            )
            trec = {f"trec_{part}": prepare(TrecStage(file)) for part, file in files.items()}
            model = typing.model or settings.model
            inputs = replace(inputs, typing=self._tokenised(questions | trec, model))
        return inputs

    def _tokenised(self, questions: dict[str, Record[QuestionsMetadata]], model: str) -> Inputs:
        inputs = self._model(model)
        tokens = {
            s: self.cache.prepare(TokensStage(q, inputs.encoder, s)) for s, q in questions.items()
        }
        return replace(inputs, questions=questions, tokens=tokens)

    def _prepare_model(self, model: str) -> Inputs:
        encoder = EncoderStage(Pretrained.find(model, self.study.base))
        head = HeadStage(encoder)
        # Workers could not make these again, so their weights are checked here.
        self.cache.with_weights.update(stage.key({}) for stage in (encoder, head))
        checked = self.cache.prepare(head)
        return Inputs(encoder=self.cache.prepare(encoder), head=checked)

    def _summary(self, inputs_key: str, run: RunSpec) -> DataSummary:
        """With the checks and the caveats that need the tokens, once for configurations alike."""
        settings, train, adapt = run.settings, run.settings.train, run.settings.adapt
        key = (
            *(inputs_key, settings.method, settings.windows, settings.max_answer_tokens),
            *(settings.head, settings.fresh_head, settings.question_types.classes),
            *(train.domains, train.mix_ood, adapt.kind, adapt.per_domain),
            *(adapt.shots, run.trains),
        )
        if key not in self._summaries:
            if adapt.per_domain:
                checks.check_per_domain(run.inputs)
            self._summaries[key] = summarise(run, self.cache.store)
            if run.config.method.needs_types:
                checks.check_types(settings, self._summaries[key].types)
            for text in caveats_of(run, self._summaries[key], self.cache.store):
                self.caveat(text)
        return self._summaries[key]

    def _with_dependencies(self, run: RunSpec, needed_by: tuple[str, ...]) -> RunSpec:
        asked = run.config.method.depends_on(run.config.method_options())
        arms = {
            name: self._teacher(need.name, (*needed_by, run.arm))
            for name, need in asked.items()
            if isinstance(need, TrainedArm)
        }
        for teacher in arms.values():
            checks.check_teacher(run, teacher)
        files = {name: self._file(need) for name, need in asked.items() if name not in arms}
        weights = named_weights(run.config, self.study.base, [need.name for need in asked.values()])
        return replace(run, files=files, arms=arms, named_weights=weights)

    def _teacher(self, name: str, needed_by: tuple[str, ...]) -> RunSpec:
        arms = {arm.info.name: arm for arm in self.study.arms}
        if name in needed_by:
            raise InputError(f"these arms depend on each other: {', '.join(needed_by)}.")
        if name not in arms:
            raise unknown("arm to depend on:", name, arms)
        if arms[name].info.searched:
            raise InputError(f"it depends on {name}, which is searched, and so has no one model.")
        return self.resolve_run(name, arms[name].corners[0], needed_by)


def _adaptation(config: Config, inputs: Inputs) -> Adapt:
    settings, adapt = config.settings, config.settings.adapt
    has_data = "ood_train" in inputs.questions and (not settings.holdout or adapt.shots is not None)
    if settings.holdout and adapt.kind not in (None, "none") and not has_data:
        raise InputError(f"adapt.kind is {adapt.kind}, which under holdout needs adapt.shots.")
    if not has_data and (adapt.kind == "finetune" or adapt.shots):
        asked = "adapt.shots is set" if adapt.shots else "adapt.kind is finetune"
        raise InputError(f"{asked}, but data has no ood_train split.")
    kind = adapt.kind or (config.method.adaptation if has_data else "none")
    if adapt.shots == 0:
        return Adapt(kind="none", shots=0)
    # Only what the kind reads is kept, so that the rest cannot tell equal runs apart.
    if kind == "finetune":
        lr = adapt.lr or config.settings.train.lr
        return replace(adapt, kind=kind, lr=lr, steps=Adapt.steps, support_size=Adapt.support_size)
    if kind == "head":
        lr = adapt.lr or getattr(config.method_options(), "inner_lr", HEAD_LR)
        read = {name: getattr(adapt, name) for name in ("shots", "steps", "support_size")}
        return Adapt(kind=kind, lr=lr, **read)
    return Adapt(kind="none")
