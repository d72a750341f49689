"""The parts of a study that are not settings of a run."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StrictInt, ValidationError, field_validator

from harness.errors import InputError, unknown
from harness.store.entries import Display
from harness.store.history import MAX_SEQUENTIAL

MAX_SEEDS = 10_000
FIRST_SEARCH_SEED = 10_000
MAX_SEARCH_RUNS = 500
"""Fitting the search's model takes the cube of its runs."""
Model = TypeVar("Model", bound=BaseModel)
Seeds = (
    Annotated[StrictInt, Field(ge=1, le=MAX_SEEDS)]
    | Annotated[list[Annotated[StrictInt, Field(ge=0, lt=2**32)]], Field(min_length=1)]
)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @field_validator("seeds", check_fields=False)
    @classmethod
    def _distinct(cls, seeds: int | list[int]) -> int | list[int]:
        if isinstance(seeds, list) and len(set(seeds)) < len(seeds):
            raise ValueError("must not list a seed twice")
        return seeds


class UntilDecided(Section):
    max: StrictInt = Field(ge=2, le=MAX_SEQUENTIAL, description="The most seeds of an arm.")


class Objective(Section):
    stage: Literal["zero_shot", "adapted"] | None = Field(
        default=None, description="Unset: adapted on ood_val, zero_shot on id_val."
    )
    split: Literal["id_val", "ood_val"] | None = Field(
        default=None, description="Unset: ood_val, or id_val under holdout or shots."
    )

    @field_validator("split", mode="before")
    @classmethod
    def _never_test(cls, split: object) -> object:
        if split == "ood_test":
            raise ValueError("must be id_val or ood_val: nothing is ever chosen on the test split")
        return split


class Search(Section):
    runs: StrictInt | None = Field(
        default=None, ge=1, le=MAX_SEARCH_RUNS, description="Runs an arm. With no budget: 50."
    )
    configs: int | None = Field(
        default=None, ge=1, description="Or configurations an arm, each on every seed."
    )
    hours: float | None = Field(
        default=None, gt=0, description="Or run time an arm, summed over runs."
    )
    seeds: Seeds = Field(default=3, description="A count or a list. Unset, runs take any number.")
    objective: Objective = Objective()
    sampler: Literal["tpe", "gp", "random", "quasi-random"] = "tpe"
    sampler_seed: int = Field(default=0, ge=0)
    racing: bool = Field(
        default=True, description="Drop a configuration once it can no longer win."
    )
    early_stopping: bool = Field(default=False, description="Also stop runs that trail on id_val.")

    @property
    def by_configs(self) -> list[str]:
        """The keys that are set and belong to the search that runs each trial on every seed."""
        own = ("configs", "hours", "sampler", "racing", "early_stopping")
        return [
            key for key in own if key in self.model_fields_set and getattr(self, key) is not None
        ]

    @property
    def budget(self) -> int | None:
        """In trials."""
        if not self.by_configs:
            return self.runs or 50
        return self.configs or (None if self.hours else 20)

    @property
    def runs_a_trial(self) -> int:
        return len(self.seed_list) if self.by_configs else 1

    @property
    def seed_list(self) -> tuple[int, ...]:
        is_open = not self.by_configs and "seeds" not in self.model_fields_set
        return listed(MAX_SEARCH_RUNS if is_open else self.seeds, FIRST_SEARCH_SEED)


class Ablate(Section):
    base: str = Field(description="The arm to change.")
    changes: dict[str, dict[str, object]] = Field(min_length=1, description="Settings, by name.")
    design: Literal["one-at-a-time", "factorial"] = "one-at-a-time"


class Resources(Section):
    gpus: float | None = Field(default=None, ge=0, description="A trial's share of one GPU.")
    cpus: int | None = Field(default=None, ge=1, description="A trial's cores, and so its threads.")
    parallel: int | None = Field(
        default=None, ge=1, description="Trials at once. Unset: all that fit."
    )
    retries: int = Field(default=2, ge=0, description="Further tries for a run that crashes.")
    checkpoint_seconds: float = Field(default=600, ge=0, description="Time between checkpoints.")

    @field_validator("gpus")
    @classmethod
    def _one_gpu(cls, gpus: float | None) -> float | None:
        if gpus and gpus > 1:
            raise ValueError("must be at most 1, since it is one trial's share of one GPU")
        return gpus


class Wandb(Section):
    project: str = Field(min_length=1)
    entity: str | None = None
    mode: Literal["online", "offline"] = "online"


class Design(Section):
    name: str | None = Field(default=None, description="Unset: the file's name.")
    question: str | None = Field(
        default=None, description="What the study is for. It heads the report."
    )
    note: str | None = Field(default=None, description="A caveat for every table's caption.")
    seeds: Seeds | UntilDecided = Field(
        default=3, description="A count, for 0 to n − 1; a list; or {max: n}, until decided."
    )
    arms: dict[str, dict[str, object] | None] = Field(default={}, description="Settings, by arm.")
    reference: str | None = Field(
        default=None, description="The arm to compare with. Unset: the first."
    )
    margin: float = Field(default=1.0, gt=0, description="A smaller F1 difference counts as none.")
    ensemble: bool = Field(default=False, description="Also report each arm's seeds as one vote.")
    holdout: Literal["each"] | Annotated[list[str], Field(min_length=1)] | None = Field(
        default=None, description="Leave out each training domain in turn, or each of a list."
    )
    ablate: Ablate | None = None
    search: Search = Search()
    resources: Resources = Resources()
    wandb: Wandb | None = None
    report: Display = Display()
    plugins: list[str] = Field(default=[], description="Python files that define methods.")

    @property
    def max_seeds(self) -> int | None:
        return self.seeds.max if isinstance(self.seeds, UntilDecided) else None

    @property
    def seed_list(self) -> tuple[int, ...]:
        """All that an arm may get."""
        return listed(self.seeds.max if isinstance(self.seeds, UntilDecided) else self.seeds)


def listed(seeds: int | list[int], first: int = 0) -> tuple[int, ...]:
    return tuple(range(first, first + seeds) if isinstance(seeds, int) else seeds)


def validate(model: type[Model], values: dict[str, object]) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = error.errors()
    extra = [problem for problem in problems if problem["type"] == "extra_forbidden"]
    problem = (extra or problems)[0]
    path = [str(part) for part in problem["loc"]]
    if path[0] == "seeds" and isinstance(seeds := values["seeds"], dict):
        raise InputError(
            f"seeds takes the one key max, from 2 to {MAX_SEQUENTIAL}, but is {seeds!r:.80}."
        )
    if path[0] == "holdout":
        raise InputError(
            f"holdout must be `each` or a list of domains, but is {values['holdout']!r:.80}."
        )
    if extra:
        section: Any = model
        for name in path[:-1]:
            hint = section.model_fields[name].annotation
            section = getattr(hint, "__args__", [hint])[0]
        prefix = "".join(f"{name}." for name in path[:-1])
        raise unknown("setting", ".".join(path), [prefix + name for name in section.model_fields])
    if "seeds" in path and problem["type"] != "value_error":
        name = ".".join(path[: path.index("seeds") + 1])
        raise InputError(
            f"{name} must be a count from 1 to {MAX_SEEDS:,} or a list of whole numbers from 0, "
            f"but is {problem['input']!r:.80}."
        )
    if problem["type"] == "missing":
        raise InputError(f"{'.'.join(path)} must be set.")
    rule = problem["msg"].replace("Input should", "must").removeprefix("Value error, ")
    if problem["type"] in ("dict_type", "model_type"):
        rule = "must be a mapping"
    raise InputError(f"{'.'.join(path)} {rule}, but is {problem['input']!r:.80}.")
