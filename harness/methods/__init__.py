"""Training methods, one file a family. A plug-in needs only the names exported here."""

from harness.methods.base import Losses, Method, Setup, TrainingQuestion
from harness.methods.baseline import Baseline
from harness.methods.dependencies import File, PretrainedModel, TrainedArm
from harness.model.batch import Batch
from harness.settings import setting

__all__ = [
    "Baseline",
    "Batch",
    "File",
    "Losses",
    "Method",
    "PretrainedModel",
    "Setup",
    "TrainedArm",
    "TrainingQuestion",
    "setting",
]
