"""What an output folder records: its manifest, and the state of each run and search trial."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    GetPydanticSchema,
)

from harness.store.history import FIRST_SEEDS, History
from harness.store.records import FORMAT, Record
from harness.store.roles import Evaluation, RunStages

Status = Literal["pending", "running", "done", "diverged", "pruned", "failed"]
SCORED = ("done", "diverged")
"""The statuses of runs that count in a mean."""
UNFINISHED = ("pending", "running")
STAGE_NAMES = {"zero_shot": "zero-shot", "adapted": "adapted"}
StagesField = Annotated[
    RunStages,
    GetPydanticSchema(lambda _, schema_of: schema_of(dict[str, Record])),  # type: ignore[type-arg]
    AfterValidator(RunStages),
]


class ArmInfo(BaseModel, frozen=True):
    name: str
    """As results show it: `kl`, `kl[lambda_adv=0.1]` or `kl+no-friend`."""
    family: str
    """The name without its grid point, but with its condition."""
    point: dict[str, object] = {}
    """Its grid values, by dotted setting. One point of a family is chosen."""
    condition: dict[str, object] = {}
    """Its values of the grids over `CONDITIONS`."""
    given_name: str | None = None
    """With a condition: its name in the study."""
    base: str | None = None
    """In an ablation, the family that it changes. The base names itself."""
    changes: tuple[str, ...] = ()
    searched: bool = False

    @property
    def stem(self) -> str:
        return self.given_name or self.family

    @property
    def names(self) -> tuple[str, ...]:
        """Those by which a user may refer to it, the most exact first."""
        return self.name, self.family, self.stem

    def meets(self, other: "ArmInfo") -> bool:
        """Whether the two can be compared. An arm without a condition meets all of its values."""
        return all(other.condition.get(name, v) == v for name, v in self.condition.items())


class Display(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    """How a report shows the results. It changes no number."""

    names: dict[str, str] = Field(default={}, description="Of arms, domains and settings.")
    arms: list[str] = Field(default=[], description="The rows, in order. Unset: all.")
    domains: list[str] = Field(default=[], description="The domains' columns, in order.")
    columns: dict[str, list[str]] = Field(default={}, description="By table, those after `arm`.")


class Manifest(BaseModel, frozen=True):
    format: int = FORMAT
    name: str
    question: str | None = None
    note: str | None = None
    store: str
    """A URI, or a path relative to the output folder. Empty in a published copy."""
    arms: tuple[ArmInfo, ...]
    """In the study's order. A search's trials are not listed."""
    reference: str
    """An arm's name, or a grid's family."""
    seeds: tuple[int, ...]
    max_seeds: int | None = None
    """Set if arms get `seeds` one by one, until they are decided."""
    selection_stage: Evaluation
    selection_split: str
    """With `selection_stage`: what grid points and search winners are chosen on."""
    reported_split: str
    reported_stage: Evaluation | None = None
    """What tables lead with, if not `selection_stage`."""
    margin: float
    """Arms that surely differ by less F1 than this count as equivalent."""
    ensemble: bool = False
    synthetic: bool = False
    wandb: dict[str, str | None] | None = None
    report: Display = Display()
    study: dict[str, object] = {}
    """The study file after overrides."""
    versions: dict[str, str] = {}
    hardware: dict[str, str] = {}
    caveats: tuple[str, ...] = ()
    """What was noted before training, and a reader of the results should know too."""
    kept: dict[str, list[str]] = {}
    """By arm, the digests of the changed code under which the user kept its earlier results."""
    history: dict[str, History] = {}
    """By configuration, that of earlier commands."""

    @property
    def leading_stage(self) -> Evaluation:
        return self.reported_stage or self.selection_stage

    def history_after(self, entries: "Iterable[RunEntry]") -> dict[str, History]:
        """`history`, with this study's looks. An arm's last one needs its runs to have ended."""
        arms = defaultdict(list)
        for entry in (entry for entry in entries if entry.trial is None):
            arms[entry.arm, entry.config].append(entry)
        history = {config: own for config, own in self.history.items() if own.is_judged}
        earlier, searched = list(history.values()), {a.name for a in self.arms if a.searched}
        for (arm, config), runs in arms.items():
            repeats = runs[0].repeats
            retests = sum(
                h.arm == arm and (h.repeats != repeats or arm in searched) for h in earlier
            )
            new = History(arm=arm, repeats=repeats, max_seeds=self.max_seeds, retests=retests)
            own = history.get(config, new).on(self.seeds)
            count = sum(run.status in SCORED for run in runs)
            if self.max_seeds:
                own = own.then(*range(max(FIRST_SEEDS, own.fixed_seeds), count))
            if count and not any(run.status in UNFINISHED for run in runs):
                fixed = max(own.fixed_seeds, 0 if self.max_seeds else count)
                own = own.then(count).model_copy(update={"fixed_seeds": fixed})
            history[config] = own
        return history


class RunEntry(BaseModel, frozen=True):
    entry: Literal["run"] = "run"
    run: str
    arm: str
    family: str
    config: str
    """Hashes the settings, the data and the model."""
    origin: str = ""
    """The same, by the model's revision, so that it holds across versions of the libraries."""
    seed: int
    method: str
    trial: int | None = None
    """Set when the run served a search. Its arm is then named like `kl[trial=3]`."""
    settings: dict[str, object]
    """Every setting, by dotted name."""
    status: Status = "pending"
    reused: bool = False
    seconds: float = 0.0
    error: str | None = None
    stages: StagesField = Field(default_factory=RunStages)
    fixed: tuple[Evaluation, ...] = ()
    """The stages in which its answers are a constant, whatever the seed."""

    @property
    def is_outside(self) -> bool:
        """Its answers come from a file of predictions."""
        return bool(self.settings.get("predictions"))

    @property
    def repeats(self) -> int:
        """How often its trained model is fine-tuned, if at all."""
        asked = self.settings.get("adapt.repeats")
        return asked if isinstance(asked, int) and self.settings["adapt.kind"] == "finetune" else 1


class TrialEntry(BaseModel, frozen=True):
    entry: Literal["trial"] = "trial"
    family: str
    """The searched arm."""
    trial: int
    state: Literal["running", "complete", "pruned", "incomplete"]
    value: float | None
    """The mean objective, once every seed is in."""
    scores: dict[int, float]
    """The objective by seed, so far."""
    params: dict[str, object]
    winner: bool = False
    estimate: float | None = None
    """For a winner that a model named: its mean by that model."""
    matters: bool = True
    """With `estimate`: whether any setting was seen to matter beyond noise."""

    @property
    def score(self) -> float | None:
        """What the search took it to be worth."""
        return self.estimate if self.winner and self.estimate is not None else self.value


class Progress(BaseModel, frozen=True):
    running: dict[str, tuple[str, float]] = {}
    """By run: what it is doing, and the share of its work that is done."""
    steps: dict[str, tuple[int, float]] = {}
    """By run that is training: its step and its QA loss."""
    seconds_left: float | None = None


Entry = RunEntry | TrialEntry
