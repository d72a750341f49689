"""One run's orders, and its outcome. Both travel between the driver and its workers."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import Any

from harness.settings import SCORED_SPLITS, Settings
from harness.stages.chain import canonical
from harness.store.ledger import Status
from harness.store.records import Record, content_key
from harness.study.fields import flat_values
from harness.study.space import Config
from harness.training.trainer import CurveRow

_PATHS = ("data", "model", "question_types.trec", "question_types.model")


@dataclass(frozen=True)
class Inputs:
    """The stored data and model that a configuration names."""

    encoder: Record
    questions: dict[str, Record]
    tokens: dict[str, Record]
    leaks: Record | None = None
    typing: "Inputs | None" = None
    """The question-type classifier's encoder, with TREC and the splits in its tokens."""

    def domains(self, split: str) -> dict[str, dict[str, Any]]:
        """Each domain's counts. Empty if the split is absent."""
        return dict(self.questions[split].facts["domains"]) if split in self.questions else {}

    def labelled(self, split: str, domain: str | None = None) -> bool:
        """Whether the split, or one domain of it, has answers."""
        domains = self.domains(split).items()
        return any(counts["labelled"] for name, counts in domains if domain in (None, name))

    @property
    def reported(self) -> str | None:
        """The split that the tables are about: the last one that has answers."""
        return next(filter(self.labelled, reversed(SCORED_SPLITS)), None)

    def has_types(self, split: str = "id_train") -> bool:
        return all(c["typed"] == c["questions"] for c in self.domains(split).values())

    def without_test(self) -> "Inputs":
        questions, tokens = (
            {split: record for split, record in records.items() if split != "ood_test"}
            for records in (self.questions, self.tokens)
        )
        typing = self.typing and self.typing.without_test()
        return Inputs(self.encoder, questions, tokens, typing=typing)

    def split(self, name: str) -> list[Record] | None:
        """All that a stage which reads this split depends on."""
        return [self.questions[name], self.tokens[name]] if name in self.questions else None


@dataclass(frozen=True)
class RunSpec:
    config: Config
    """With nothing left open: its precision and its adaptation are decided."""
    inputs: Inputs
    device: str
    seed: int = 0
    only: tuple[str, str] | None = None
    """The one stage and split to score, for a run that serves a search."""
    bar: dict[int, float] = field(default_factory=dict)
    """By step, the `id_val` F1 below which training stops early."""
    with_weights: bool = False
    """The run counts as finished only while its weights are stored too."""

    @property
    def settings(self) -> Settings:
        return self.config.settings

    @property
    def scored(self) -> list[tuple[str, str]]:
        if self.only:
            return [self.only]
        splits = [split for split in SCORED_SPLITS if split in self.inputs.questions]
        # A model that has trained on `ood_train` has no zero-shot score.
        stages = ("adapted",) if self.settings.train.mix_ood else ("zero_shot", "adapted")
        return [(stage, split) for stage in stages for split in splits]

    @property
    def trained_splits(self) -> tuple[str, ...]:
        return ("id_train", "ood_train") if self.settings.train.mix_ood else ("id_train",)

    @property
    def adapt_roles(self) -> dict[str, str | None]:
        """Each adapt stage's role, and its domain if it has one of its own."""
        if not self.adapts:
            return {}
        if self.settings.adapt.per_domain:
            return {f"adapt/{domain}": domain for domain in self.inputs.domains("ood_train")}
        return {"adapt": None}

    @property
    def numerics(self) -> list[str]:
        """How it is computed, as far as that shows in a result."""
        return [self.device, self.settings.precision, *["compiled"] * self.settings.compile]

    @property
    def adapts(self) -> bool:
        return self.settings.adapt.kind != "none" and any(s == "adapted" for s, _ in self.scored)

    @property
    def probed(self) -> bool:
        return self.config.needs_types and not self.only and "id_val" in self.inputs.questions

    @cached_property
    def values(self) -> dict[str, Any]:
        """Every setting, by dotted name."""
        return dict(canonical(flat_values(self.settings) | self.config.options))

    @cached_property
    def labels(self) -> dict[str, Any]:
        """`values` for people to read. Results get published, so they name no user's folders."""
        labels = self.values | {name: _label(self.values[name]) for name in _PATHS}
        if not isinstance(self.settings.data, str):
            labels["data"] = "+".join(self.inputs.domains("id_train"))
        return labels

    @cached_property
    def config_id(self) -> str:
        """The same for configurations that come to the same thing, wherever their files lie."""
        return self._identity(self.inputs)

    @cached_property
    def search_id(self) -> str:
        """As `config_id`, but blind to the test split, which a search never sees."""
        return self._identity(self.inputs.without_test(), "keep_leaks")

    def _identity(self, inputs: Inputs, *ignored: str) -> str:
        """Defaults are left out, so that a search goes on after a release adds a setting."""
        defaults = canonical(flat_values(Settings()))
        values = {
            name: value
            for name, value in self.values.items()
            if name not in (*_PATHS, *ignored) and value != defaults.get(name, ...)
        }
        return content_key([values, canonical(inputs)])[:12]


def _label(path: Any) -> Any:
    is_path = isinstance(path, str) and (path.startswith(("/", ".", "~")) or path.count("/") > 1)
    return PurePath(path).name if is_path else path


@dataclass(frozen=True)
class RunResult:
    status: Status
    stages: dict[str, Record] = field(default_factory=dict)
    reused: bool = False
    error: str | None = None
    unstored_seconds: float = 0.0
    """What a run that was stopped early had taken by then."""

    @property
    def seconds(self) -> float:
        once = {record.key: record for record in self.stages.values()}
        timed = (r.seconds for r in once.values() if r.kind in ("train", "adapt", "score"))
        return sum(timed, self.unstored_seconds)


class Interrupted(Exception):
    """The user asked for the study to stop."""


class Pruned(Exception):
    """The run trails the others at the same step."""


class RunCallback:
    """Follows a run as it goes. `tick` may raise `Interrupted`."""

    checkpoint_seconds: float = 600

    def begin(self, role: str) -> None:
        pass

    def tick(self, tokens: int = 0) -> None:
        pass

    def show(self, rows: list[CurveRow]) -> None:
        pass
