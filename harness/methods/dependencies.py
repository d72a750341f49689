"""What a method can depend on beside its options. Each enters the key of its runs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class File:
    """A path, relative to the study. The method gets the `Path` of a copy."""

    name: str


@dataclass(frozen=True)
class PretrainedModel:
    """A Hub name or a folder. The method gets the `Path` of a copy, for `from_pretrained`."""

    name: str


@dataclass(frozen=True)
class TrainedArm:
    """Another arm. The method gets its model of the same seed, frozen and before adaptation."""

    name: str


Dependency = File | PretrainedModel | TrainedArm
