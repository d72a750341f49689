"""A study's output folder: what was asked for, and which stored stages answer it.

study.json       the manifest
ledger.jsonl     a line whenever a run or a search trial changes; the last one counts
progress.json    how far the running runs are
logs/            each run's output
"""

import fcntl
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

from filelock import FileLock, Timeout
from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    GetPydanticSchema,
    TypeAdapter,
    ValidationError,
)

from harness.errors import InputError
from harness.store.files import write_text
from harness.store.history import FIRST_SEEDS, History
from harness.store.records import FORMAT, Record, content_key
from harness.store.roles import Evaluation, RunStages

Status = Literal["pending", "running", "done", "diverged", "pruned", "failed"]
SCORED = ("done", "diverged")
"""The statuses of runs that count in a mean."""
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

    def meets(self, other: "ArmInfo") -> bool:
        """Whether the two can be compared. An arm without a condition meets all of its values."""
        return all(other.condition.get(name, v) == v for name, v in self.condition.items())


class Manifest(BaseModel, frozen=True):
    format: int = FORMAT
    name: str
    question: str | None = None
    note: str | None = None
    store: str
    """A URI, or a path relative to the output folder."""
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
            if count and not any(run.status in ("pending", "running") for run in runs):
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


class Progress(BaseModel, frozen=True):
    running: dict[str, tuple[str, float]] = {}
    """By run: what it is doing, and the share of its work that is done."""
    seconds_left: float | None = None


Entry = RunEntry | TrialEntry
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="entry")])


class Ledger:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._lines = self.folder / "ledger.jsonl"

    def manifest(self) -> Manifest:
        path = self.folder / "study.json"
        if not path.is_file():
            raise InputError(
                f"{self.folder} is not a study's output folder, such as runs/NAME: it has no "
                "study.json."
            )
        try:
            manifest = Manifest.model_validate_json(path.read_bytes())
        except ValidationError:
            raise InputError(f"{path} is damaged. `harness run` writes it again.") from None
        if manifest.format > FORMAT:
            raise InputError(f"{path} is from a later release. Upgrade robustqa-harness.")
        return manifest

    def store_uri(self) -> str:
        store = self.manifest().store
        return store if "://" in store else os.path.normpath(self.folder.resolve() / store)

    def entries(self) -> tuple[list[RunEntry], list[TrialEntry]]:
        """The latest state of each run and trial."""
        runs: dict[str, RunEntry] = {}
        trials: dict[tuple[str, int], TrialEntry] = {}
        text = self._lines.read_bytes() if self._lines.exists() else b""
        # Whatever follows the last newline is still being written, or was cut short by a crash.
        for number, line in enumerate(text.split(b"\n")[:-1], 1):
            try:
                entry = _ENTRY.validate_json(line)
            except ValidationError:
                raise InputError(
                    f"{self._lines}, line {number}, is damaged. `harness run` writes it again."
                ) from None
            if isinstance(entry, RunEntry):
                runs[entry.run] = entry
            else:
                trials[entry.family, entry.trial] = entry
        return list(runs.values()), list(trials.values())

    def begin(self, manifest: Manifest, entries: Iterable[Entry]) -> None:
        write_text(self._lines, "".join(entry.model_dump_json() + "\n" for entry in entries))
        self.write_manifest(manifest)

    def write_manifest(self, manifest: Manifest) -> None:
        write_text(self.folder / "study.json", manifest.model_dump_json(indent=2))

    def append(self, entry: Entry) -> None:
        with self._lines.open("a", encoding="utf-8") as stream:
            stream.write(entry.model_dump_json() + "\n")

    def log_path(self, run: str) -> Path:
        """`logs/ARM-seed0.log`. An arm's name that is no good file name gets a hash."""
        arm, _, seed = run.rpartition("/")
        plain = re.sub(r"[^\w.=,+\[\]-]|^[.-]", "_", arm).encode()[:150].decode(errors="ignore")
        name = plain if plain == arm else f"{plain}-{content_key(arm)[:6]}"
        return self.folder / "logs" / f"{name}-seed{seed}.log"

    def show_progress(self, progress: Progress) -> None:
        write_text(self.folder / "progress.json", progress.model_dump_json())

    def progress(self) -> Progress | None:
        """What the command that holds this folder is doing, or None if none does."""
        try:
            # Not through FileLock, which needs to write.
            with (self.folder / ".lock").open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return None
        except FileNotFoundError:
            return None
        except BlockingIOError:
            path = self.folder / "progress.json"
            return Progress.model_validate_json(path.read_bytes()) if path.exists() else Progress()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other `run` commands out of this folder."""
        try:
            # Long enough to outwait a `status` that is only looking.
            lock = FileLock(self.folder / ".lock").acquire(timeout=0.5)
        except Timeout:
            raise InputError(
                f"another `harness run` is using {self.folder}. Wait for it, or choose another "
                "--out: two studies can share a store."
            ) from None
        with lock:
            try:
                yield
            finally:
                (self.folder / "progress.json").unlink(missing_ok=True)
