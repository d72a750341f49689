"""A scheduled run, and the keys by which runs are known to share a stage before it exists."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from harness.engine.searched_arm import SearchedArm
from harness.search.seed_search import Candidate
from harness.stages.chain import canonical
from harness.stages.cost import Work
from harness.stages.run_spec import RunSpec
from harness.stages.train import train_inputs
from harness.store.ledger import RunEntry
from harness.store.records import content_key

TYPING_ROLES = ("classifier", "types/id_train")


def typing_key(job: RunSpec) -> str | None:
    """Equal for jobs that share their question types. None if they need no classifier."""
    if job.inputs.typing is None:
        return None
    options = replace(job.settings.question_types, shuffled=False)
    return content_key(canonical([job.inputs.typing, options]))


def training_key(job: RunSpec) -> str:
    """Equal for jobs that share their train stage."""
    return content_key(canonical([train_inputs(job), typing_key(job)]))


@dataclass(eq=False)
class Run:
    job: RunSpec
    entry: RunEntry
    trial: tuple[SearchedArm, Candidate] | None = None
    work: dict[str, Work] = field(default_factory=dict)
    types_first: bool = False
    """It is to compute only its question types for now, since many runs wait for those."""
    crashes: int = 0
    gpus: float | None = None
    """A share of its own, after it ran out of memory."""

    @cached_property
    def training(self) -> str:
        return training_key(self.job)

    @cached_property
    def typing(self) -> str | None:
        return typing_key(self.job)

    @cached_property
    def adapting(self) -> str:
        """Equal for runs that share their adapt stage too."""
        return content_key(canonical([self.training, self.job.settings.adapt]))

    def owner(self, role: str) -> object:
        """Equal for the runs whose work in this role is done once for all."""
        return self.training if role == "train" else self.typing if role in TYPING_ROLES else self
