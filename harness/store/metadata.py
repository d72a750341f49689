"""The small results, such as counts and scores, that each kind of stage keeps in its record."""

from pydantic import BaseModel

from harness.model.template import Template


class Metadata(BaseModel, frozen=True):
    def decisive(self) -> dict[str, object]:
        """The part that enters the stage's digest, and so the keys of later stages."""
        return self.model_dump(mode="json", exclude_unset=True)


class EncoderMetadata(Metadata, frozen=True):
    revision: str
    parameters: int
    width: int
    layers: int
    heads: int
    max_length: int
    shares_layers: bool = False


class HeadMetadata(Metadata, frozen=True):
    family: str
    is_trained: bool
    """The model was trained for extractive QA."""
    can_keep: bool
    """Its span head gives the same logits in a `QAModel`."""
    has_dropout: bool
    vocabulary: int


class DomainCounts(BaseModel, frozen=True):
    questions: int
    passages: int
    labelled: int
    typed: int
    repaired: int
    no_span: int
    unanswerable: int = 0
    sources: tuple[str, ...] = ()
    """The digests of the files that it was read from."""
    language: str = "en"
    """As its rows or its script show it."""


class QuestionsMetadata(Metadata, frozen=True):
    domains: dict[str, DomainCounts]

    def decisive(self) -> dict[str, object]:
        """Without languages, which stand in the keys of just those stages that score."""
        exclude = {"domains": {"__all__": {"language"}}}
        return self.model_dump(mode="json", exclude_unset=True, exclude=exclude)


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
    changes_model: bool = False
    """The weights fit only a model that the method's `__init__` has changed."""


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
    languages: dict[str, str] = {}
    """By domain, those that were not scored as English."""
    answerable: dict[str, DomainScore] = {}
    unanswerable: dict[str, DomainScore] = {}
    """With `answerable`, the two parts of each domain that has both."""
    threshold: float | None = None
    """By how much the best span had to beat no answer. None if it never abstained."""
    threshold_split: str = ""
    """Where that was chosen."""
    missing: int = 0
    """The questions that a file of predictions lacks."""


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
    "head": HeadMetadata,
    "file": Metadata,
    "transform": QuestionsMetadata,
    "predict": Metadata,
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
