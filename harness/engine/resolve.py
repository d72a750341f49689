"""Resolving a configuration against its data, its model and the hardware, on the driver."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from harness.data.sources import split_sources
from harness.data.trec import trec_files
from harness.engine import checks
from harness.engine.cache import StageCache
from harness.engine.data_summary import caveats_of, summarise
from harness.engine.dependencies import dependency_files, named_weights
from harness.engine.kernels import choose_precision, possible_kernels
from harness.errors import InputError, unknown
from harness.methods.dependencies import TrainedArm
from harness.methods.registry import imports_of
from harness.model.hardware import Hardware
from harness.model.languages import check_languages
from harness.model.pretrained import Pretrained
from harness.notes import note
from harness.settings import HEAD_LR, Adapt, earlier_splits
from harness.stages.data import LeaksStage, QuestionsStage, TokensStage, TrecStage
from harness.stages.encoder import EncoderStage
from harness.stages.files import FileStage
from harness.stages.run_spec import DataSummary, Inputs, RunSpec
from harness.stages.span_head import HeadStage
from harness.store.metadata import QuestionsMetadata
from harness.store.records import Record, content_key
from harness.study.arms import within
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
        runs = [run for runs in specs.values() for run in runs]
        domains = {
            d
            for inputs in self._inputs.values()
            for s in inputs.questions
            for d in inputs.domains(s)
        }
        for run in runs:
            check_languages(run.settings.language, domains)
        return specs

    def resolve_run(self, arm: str, config: Config, needed_by: tuple[str, ...] = ()) -> RunSpec:
        settings, typing = config.settings, config.settings.question_types
        self.check_without_data(config)
        typing_sources = (typing.trec, typing.model) if config.needs_types else None
        key = content_key([settings.data, settings.model, settings.keep_leaks, typing_sources])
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
        summary, layers = self._summary(key, run), inputs.encoder.metadata.layers
        config.method.check(config.method_options(), summary.training_domains, layers)
        return self._with_dependencies(replace(run, summary=summary), needed_by)

    def check_without_data(self, config: Config) -> None:
        checks.check_settings(config.settings, self._model(config.settings.model).encoder.metadata)

    def _prepare(self, config: Config) -> Inputs:
        settings, prepare = config.settings, self.cache.prepare
        sources = split_sources(settings.data, self.study.base)
        questions = {
            split: prepare(QuestionsStage(files, split)) for split, files in sources.items()
        }
        if "id_train" not in questions:
            raise InputError("data has no id_train split to train on.")
        inputs = self._tokenised(questions, settings.model)
        checks.check_labels(inputs)
        reported = inputs.reported or ""
        earlier = [questions[split] for split in earlier_splits(reported) if split in questions]
        leaks = prepare(LeaksStage(questions[reported], earlier))
        inputs = replace(inputs, has_leaks=any(leaks.metadata.domains.values()))
        if not settings.keep_leaks:
            checks.check_leaks(inputs := replace(inputs, leaks=leaks))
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
        return Inputs(self.cache.prepare(encoder), {}, {}, head=checked)

    def _summary(self, inputs_key: str, run: RunSpec) -> DataSummary:
        """With the checks and the caveats that need the tokens, once for configurations alike."""
        settings, train, adapt = run.settings, run.settings.train, run.settings.adapt
        key = (
            *(inputs_key, settings.method, settings.windows, settings.max_answer_tokens),
            *(settings.head, settings.fresh_head, settings.question_types.classes),
            *(train.domains, train.mix_ood, adapt.kind, adapt.per_domain),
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
