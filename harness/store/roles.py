"""The part that each stored stage plays in a run. A role knows the type of its metadata."""

from typing import TYPE_CHECKING, Generic, Literal

from harness.store import metadata as m
from harness.store.records import M, Record

Evaluation = Literal["zero_shot", "adapted"]
"""Before adaptation or after it. Frames, options and study files call this the `stage`."""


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


def adapt(domain: str | None = None) -> Role[m.TrainingMetadata]:
    return Role("adapt" if domain is None else f"adapt/{domain}")


def predictions(evaluation: str, split: str) -> Role[m.Metadata]:
    return Role(f"predict/{evaluation}/{split}")


def score(evaluation: str, split: str) -> Role[m.ScoreMetadata]:
    return Role(f"{evaluation}/{split}")


class RunStages(dict[str, Record[m.Metadata]]):
    """A run's records, by role."""

    if TYPE_CHECKING:

        def __getitem__(self, role: Role[M]) -> Record[M]: ...  # type: ignore[override]
        def get(self, role: Role[M]) -> Record[M] | None: ...  # type: ignore[override]

    @property
    def adapted(self) -> dict[str | None, Record[m.TrainingMetadata]]:
        """By domain if each was fine-tuned alone, or else under None."""
        parts = (role.partition("/") for role in self)
        domains = [domain or None for kind, _, domain in parts if kind == "adapt"]
        return {domain: self[adapt(domain)] for domain in domains}

    @property
    def fitted(self) -> dict[Role[m.TrainingMetadata], Record[m.TrainingMetadata]]:
        """The train stage and the adapt stages."""
        return {role: self[role] for role in (TRAIN, *map(adapt, self.adapted)) if role in self}
