"""The small results, such as counts and scores, that each kind of stage keeps in its record."""

from pydantic import BaseModel

from harness.model.template import Template


class Metadata(BaseModel, frozen=True):
    pass


class EncoderMetadata(Metadata, frozen=True):
    revision: str
    parameters: int
    width: int
    layers: int
    heads: int
    max_length: int
    shares_layers: bool = False


class DomainCounts(BaseModel, frozen=True):
    questions: int
    passages: int
    labelled: int
    typed: int
    repaired: int
    no_span: int
    sources: tuple[str, ...] = ()
    """The digests of the files that it was read from."""


class QuestionsMetadata(Metadata, frozen=True):
    domains: dict[str, DomainCounts]


class TokensMetadata(Metadata, frozen=True):
    template: Template


class LeaksMetadata(Metadata, frozen=True):
    domains: dict[str, int]


class TrainingMetadata(Metadata, frozen=True):
    steps: int
    diverged: bool
    best_step: int | None = None
    val_f1: dict[int, float] = {}
    """By step."""
    chance: dict[str, float] = {}
    """Each discriminator's loss when it guesses evenly."""
    heads: tuple[str, ...] = ()
    """After `head` adaptation, the domains that have one."""


class ClassifierMetadata(TrainingMetadata, frozen=True):
    classes: tuple[str, ...]
    accuracy: float
    questions: int


class TypesMetadata(Metadata, frozen=True):
    classes: tuple[str, ...]


class DomainScore(BaseModel, frozen=True):
    f1: float
    em: float
    questions: int


class ScoreMetadata(Metadata, frozen=True):
    domains: dict[str, DomainScore]
    """Those that have answers."""


class ProbeScore(BaseModel, frozen=True):
    accuracy: float
    majority: float


class ProbeMetadata(Metadata, frozen=True):
    probes: dict[str, ProbeScore]


class CheckpointMetadata(Metadata, frozen=True):
    step: int
    seconds: float


BY_KIND: dict[str, type[Metadata]] = {
    "encoder": EncoderMetadata,
    "questions": QuestionsMetadata,
    "tokens": TokensMetadata,
    "leaks": LeaksMetadata,
    "classifier": ClassifierMetadata,
    "types": TypesMetadata,
    "train": TrainingMetadata,
    "adapt": TrainingMetadata,
    "score": ScoreMetadata,
    "probe": ProbeMetadata,
    "checkpoint": CheckpointMetadata,
}
