"""The part that each stored stage plays in a run. A role knows the type of its metadata."""

from typing import TYPE_CHECKING, Generic, Literal

from harness.store import metadata as m
from harness.store.records import M, Record

Evaluation = Literal["zero_shot", "adapted"]
"""Before adaptation or after it. Frames, options and study files call this the `stage`."""
EVALUATIONS: tuple[Evaluation, ...] = ("zero_shot", "adapted")


class Role(str, Generic[M]):
    """Its text is its name in the ledger."""


ENCODER = Role[m.EncoderMetadata]("encoder")
HEAD = Role[m.HeadMetadata]("head")
LEAKS = Role[m.LeaksMetadata]("leaks")
CLASSIFIER = Role[m.ClassifierMetadata]("classifier")
TRAIN = Role[m.TrainingMetadata]("train")
PROBE = Role[m.ProbeMetadata]("probe")


def questions(split: str) -> Role[m.QuestionsMetadata]:
    return Role(f"questions/{split}")


def tokens(split: str) -> Role[m.TokensMetadata]:
    return Role(f"tokens/{split}")


def transformed(split: str) -> Role[m.QuestionsMetadata]:
    return Role(f"transform/{split}")


def types(split: str) -> Role[m.TypesMetadata]:
    return Role(f"types/{split}")


def adapt(domain: str | None = None, repeat: int = 0) -> Role[m.TrainingMetadata]:
    return Role(_prefix(repeat or None) + ("adapt" if domain is None else f"adapt/{domain}"))


def predictions(evaluation: str, split: str, repeat: int = 0) -> Role[m.Metadata]:
    return Role(f"{_prefix(repeat or None)}predict/{evaluation}/{split}")


def score(evaluation: str, split: str, repeat: int | None = None) -> Role[m.ScoreMetadata]:
    """The run's own score, or, where that is a mean over repeats, one of theirs."""
    return Role(f"{_prefix(repeat)}{evaluation}/{split}")


def _prefix(repeat: int | None) -> str:
    return "" if repeat is None else f"repeat{repeat}/"


class RunStages(dict[str, Record[m.Metadata]]):
    """A run's records, by role."""

    if TYPE_CHECKING:

        def __getitem__(self, role: Role[M]) -> Record[M]: ...  # type: ignore[override]
        def get(self, role: Role[M]) -> Record[M] | None: ...  # type: ignore[override]

    @property
    def repeats(self) -> int:
        return len({role.partition("/")[0] for role in self if role.startswith("repeat")}) or 1

    @property
    def further_seconds(self) -> float:
        """What the repeats after the first took to fine-tune and to predict."""
        further = (record for role, record in self.items() if role.startswith("repeat"))
        return sum(record.seconds for record in further if record.kind != "score")

    def as_answered(self, evaluation: str, split: str) -> Role[m.ScoreMetadata]:
        """The scores that belong to the run's own answers, which a mean over repeats does not."""
        first = score(evaluation, split, repeat=0)
        return first if first in self else score(evaluation, split)

    def adapted(self, repeat: int = 0) -> dict[str | None, Record[m.TrainingMetadata]]:
        """By domain if each was fine-tuned alone, or else under None."""
        whole = adapt(None, repeat)
        own = (role for role in self if f"{role}/".startswith(f"{whole}/"))
        domains = [role[len(whole) + 1 :] or None for role in own]
        return {domain: self[adapt(domain, repeat)] for domain in domains}

    @property
    def fitted(self) -> dict[Role[m.TrainingMetadata], Record[m.TrainingMetadata]]:
        """The train stage and the adapt stages."""
        adapted = (adapt(domain, n) for n in range(self.repeats) for domain in self.adapted(n))
        return {role: self[role] for role in (TRAIN, *adapted) if role in self}
