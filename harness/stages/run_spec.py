"""What one run is to compute, and what came of it. Both travel between driver and workers."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath

from harness.methods.base import Method
from harness.model.hardware import PLAIN, Kernels
from harness.model.languages import languages_of
from harness.settings import SCORED_SPLITS, Settings
from harness.stages.keys import OMITTED
from harness.store import roles
from harness.store.entries import Status
from harness.store.metadata import (
    DomainCounts,
    EncoderMetadata,
    HeadMetadata,
    LeaksMetadata,
    Metadata,
    QuestionsMetadata,
    TokensMetadata,
)
from harness.store.records import Record, content_key
from harness.study.fields import flat_values
from harness.study.space import Config
from harness.training.adaptation import finetune_recipe
from harness.training.sampler import count_steps
from harness.training.trainer import CurveRow

PATHS = ("data", "model", "question_types.trec", "question_types.model")


@dataclass(frozen=True, kw_only=True)
class Splits:
    """The stored data that a configuration names."""

    questions: dict[str, Record[QuestionsMetadata]] = field(default_factory=dict)
    leaks: Record[LeaksMetadata] | None = None
    has_leaks: bool = False
    """Also where they are kept, and `leaks` is None."""

    def domains(self, split: str) -> dict[str, DomainCounts]:
        """Each domain's counts. Empty if the split is absent."""
        return self.questions[split].metadata.domains if split in self.questions else {}

    def labelled(self, split: str, domain: str | None = None) -> bool:
        """Whether the split, or one domain of it, has answers."""
        domains = self.domains(split).items()
        return any(counts.labelled for name, counts in domains if domain in (None, name))

    @cached_property
    def reported(self) -> str | None:
        """The split that the tables are about: the last one that has answers."""
        return next(filter(self.labelled, reversed(SCORED_SPLITS)), None)

    def has_unanswerable(self, split: str | None = None) -> bool:
        splits = [split] if split else self.questions
        return any(counts.unanswerable for s in splits for counts in self.domains(s).values())

    def has_types(self, split: str = "id_train") -> bool:
        return all(c.typed == c.questions for c in self.domains(split).values())

    def languages(self, asked: str | dict[str, str] | None) -> dict[str, dict[str, str]]:
        """By split and domain, those that are not English."""
        found = {s: {d: c.language for d, c in self.domains(s).items()} for s in self.questions}
        return {split: languages_of(own, asked) for split, own in found.items()}

    def label(self, settings: Settings) -> str:
        """The data's name for people to read, which is the same in each fold."""
        if isinstance(settings.data, str):
            return str(short_path(settings.data))
        trained = sorted([*self.domains("id_train"), *filter(None, [settings.holdout])])
        return "+".join(trained or self.domains(self.reported or ""))

    def stages(self) -> roles.RunStages:
        stages = roles.RunStages({roles.questions(s): r for s, r in self.questions.items()})
        return roles.RunStages({roles.LEAKS: self.leaks} | stages) if self.leaks else stages


@dataclass(frozen=True, kw_only=True)
class Inputs(Splits):
    """With a model, and the data in its tokens."""

    encoder: Record[EncoderMetadata]
    tokens: dict[str, Record[TokensMetadata]] = field(default_factory=dict)
    typing: "Inputs | None" = None
    """The question-type classifier's encoder, with TREC and the splits in its tokens."""
    head: Record[HeadMetadata] | None = None

    def keeps_head(self, settings: Settings) -> bool:
        is_wanted = settings.head == "linear" and not settings.fresh_head
        return bool(is_wanted and self.head and self.head.metadata.is_trained)

    def digests(self, with_test: bool = True) -> dict[str, object]:
        splits = [split for split in self.questions if with_test or split != "ood_test"]
        parts = {
            "encoder": self.encoder.digest,
            "questions": {split: self.questions[split].digest for split in splits},
            "tokens": {split: self.tokens[split].digest for split in splits},
            "head": self.head and self.head.files and self.head.digest,
            "leaks": with_test and self.leaks and self.leaks.digest,
            "typing": self.typing and self.typing.digests(with_test),
        }
        return {name: part for name, part in parts.items() if part}

    def origins(self) -> dict[str, object]:
        """As `digests`, without those of the model's copy, which names transformers' version."""
        return {
            "encoder": self.encoder.metadata.revision,
            "questions": {split: record.digest for split, record in self.questions.items()},
            "typing": self.typing and self.typing.origins(),
        }

    def stages(self) -> roles.RunStages:
        model: dict[str, Record[Metadata] | None] = {
            roles.ENCODER: self.encoder,
            roles.HEAD: self.head,
        }
        return roles.RunStages({role: r for role, r in model.items() if r} | super().stages())

    def split(self, name: str) -> list[Record[Metadata]] | None:
        """All that a stage which reads this split depends on."""
        return [self.questions[name], self.tokens[name]] if name in self.questions else None


@dataclass(frozen=True)
class DataSummary:
    """What the data comes to, once it is cut into a configuration's windows."""

    unwindowed: dict[str, dict[str, int]] = field(default_factory=dict)
    """By training split and domain, the answers that are whole in no window, if any."""
    training_windows: int = 0
    training_domains: int = 0
    adapt_windows: dict[str | None, int] = field(default_factory=dict)
    """Of each fine-tuning, by its domain if it has one."""
    splits_passages: bool = True
    longest_question: int = 0
    types: frozenset[str] = frozenset()
    """Those that the training questions bring with them, or else TREC's, if the run needs any."""


@dataclass(frozen=True)
class RunSpec:
    arm: str
    config: Config
    """With nothing left open: its precision and its adaptation are decided."""
    inputs: Inputs
    device: str
    seed: int = 0
    only: tuple[roles.Evaluation, str] | None = None
    """The one stage and split to score, for a run that serves a search."""
    bar: dict[int, float] = field(default_factory=dict)
    """By step, the `id_val` F1 below which training stops early."""
    with_weights: bool = False
    """The run counts as finished only while its weights are stored too."""
    summary: DataSummary = field(default_factory=DataSummary)
    files: dict[str, Record[Metadata]] = field(default_factory=dict)
    arms: dict[str, "RunSpec"] = field(default_factory=dict)
    """With `files`, what the method depends on, by its own names."""
    named_weights: dict[str, str] = field(default_factory=dict)
    """The digests of weights that a plug-in names, without saying that it depends on them."""
    kernels: Kernels = PLAIN
    """The most that it can use. They are in no key, as the model of the GPU is in none."""
    published_as: str | None = None
    """Its `config_id` in the published copy that the study goes on from."""

    def within(self, kernels: Kernels) -> "RunSpec":
        """With only those of its kernels that the study has chosen."""
        arms = {name: spec.within(kernels) for name, spec in self.arms.items()}
        return replace(self, kernels=self.kernels & kernels, arms=arms)

    @cached_property
    def teachers(self) -> dict[str, "RunSpec"]:
        """`arms` on this run's seed, up to their training."""
        only: tuple[roles.Evaluation, str] = "zero_shot", "id_train"
        return {
            n: replace(s, seed=self.seed, only=only, with_weights=False)
            for n, s in self.arms.items()
        }

    @cached_property
    def languages(self) -> dict[str, dict[str, str]]:
        return self.inputs.languages(self.settings.language)

    @property
    def transforms(self) -> bool:
        """Whether the method rewrites the training questions."""
        return any(
            "transform_questions" in vars(c) for c in self.config.method.__mro__ if c is not Method
        )

    @property
    def settings(self) -> Settings:
        return self.config.settings

    @property
    def scored(self) -> list[tuple[roles.Evaluation, str]]:
        if self.only:
            return [self.only]
        splits = [split for split in SCORED_SPLITS if split in self.inputs.questions]
        # A model that has trained on `ood_train` has no zero-shot score.
        return [
            (e, split)
            for e in roles.EVALUATIONS[bool(self.settings.train.mix_ood) :]
            for split in splits
        ]

    @property
    def chooses_checkpoint(self) -> bool:
        """False if training ends before it has scored `id_val` twice."""
        train = self.settings.train
        is_open = self.transforms and not train.max_steps
        is_long = is_open or count_steps(self.summary.training_windows, train) > train.eval_every
        return is_long and self.inputs.labelled("id_val")

    def chooses_adapt_step(self, domain: str | None) -> bool:
        recipe = finetune_recipe(self.settings.train, self.settings.adapt)
        is_long = count_steps(self.summary.adapt_windows[domain], recipe) > recipe.eval_every
        return is_long and self.may_use_ood_val and self.inputs.labelled("ood_val", domain)

    @property
    def may_use_ood_val(self) -> bool:
        """Few-shot learning has no labels of a new domain but its shots."""
        return self.settings.adapt.shots is None

    def threshold_split(self, evaluation: roles.Evaluation) -> str | None:
        """Where the no-answer threshold is chosen. Only an adapted model may look at `ood_val`."""
        may_look = evaluation == "adapted" and self.adapts and self.may_use_ood_val
        splits = ("ood_val", "id_val") if may_look else ("id_val",)
        return next(filter(self.inputs.has_unanswerable, splits), None)

    @property
    def trains(self) -> bool:
        return self.settings.train.max_steps != 0

    @property
    def fixed(self) -> tuple[roles.Evaluation, ...]:
        """The stages whose answers no seed can change."""
        if self.trains or not self.inputs.keeps_head(self.settings):
            return ()
        return ("zero_shot",) if self.adapts else roles.EVALUATIONS

    @property
    def trained_splits(self) -> tuple[str, ...]:
        if not self.trains:
            return ()
        return ("id_train", "ood_train") if self.settings.train.mix_ood else ("id_train",)

    @property
    def numerics(self) -> list[str]:
        """How it is computed, as far as that shows in a result."""
        numerics = [self.device, self.settings.precision]
        return [*numerics, "compiled"] if self.settings.compile else numerics

    @property
    def adapts(self) -> bool:
        return self.settings.adapt.kind != "none" or self.settings.train.mix_ood > 0

    @property
    def probed(self) -> bool:
        return self.config.needs_types and not self.only and "id_val" in self.inputs.questions

    @cached_property
    def values(self) -> dict[str, object]:
        """Every setting, by dotted name."""
        return dict(
            json.loads(json.dumps(flat_values(self.settings) | self.config.options, default=str))
        )

    @cached_property
    def labels(self) -> dict[str, object]:
        """`values` for people to read. Results get published, so they name no user's folders."""
        paths = {name: short_path(self.values[name]) for name in PATHS}
        return self.values | paths | {"data": self.inputs.label(self.settings)}

    @cached_property
    def config_id(self) -> str:
        """The same for configurations that come to the same thing, wherever their files lie."""
        return self.published_as or self._identity(self.inputs.digests(), "search_id")

    @cached_property
    def origin(self) -> str:
        return self._identity(self.inputs.origins(), "origin")

    @cached_property
    def search_id(self) -> str:
        """As `config_id`, but blind to the test split, which a search never sees."""
        return self._identity(self.inputs.digests(with_test=False), "search_id", "keep_leaks")

    def _identity(self, inputs: dict[str, object], teachers_by: str, *ignored: str) -> str:
        values = {
            name: value
            for name, value in self.values.items()
            if name not in (*PATHS, *ignored) and value != OMITTED.get(name, ...)
        }
        needs = {name: record.digest for name, record in self.files.items()}
        needs |= {name: getattr(spec, teachers_by) for name, spec in self.arms.items()}
        return content_key([values, inputs | ({"dependencies": needs} if needs else {})])[:12]


def short_path(path: object) -> object:
    if isinstance(path, str) and (path.startswith(("/", ".", "~")) or path.count("/") > 1):
        return PurePath(path).name
    return path


@dataclass(frozen=True)
class RunResult:
    status: Status
    stages: roles.RunStages = field(default_factory=roles.RunStages)
    reused: bool = False
    error: str | None = None
    unstored_seconds: float = 0.0
    """What a run that was stopped early had taken by then."""

    @property
    def seconds(self) -> float:
        once = {record.key: record for record in self.stages.values()}
        timed = (r.seconds for r in once.values() if r.kind in ("train", "adapt", "predict"))
        return sum(timed, self.unstored_seconds)


class Interrupted(Exception):
    """The user asked for the study to stop."""


class Pruned(Exception):
    """The run trails the others at the same step."""


class RunCallback:
    """Follows a run as it goes. `tick` may raise `Interrupted`."""

    checkpoint_seconds: float = 600

    def begin(self, stage_id: str, role: str) -> None:
        pass

    def end(self, stage_id: str) -> None:
        pass

    def resume(self, tokens: int) -> None:
        """The stage goes on from a checkpoint that had come this far."""

    def tick(self, tokens: int = 0) -> None:
        pass

    def show(self, rows: list[CurveRow]) -> None:
        pass
