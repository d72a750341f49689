"""The file stage: a copy of a file or a model that a method depends on, which workers can reach."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from harness.stages.code import Code
from harness.stages.stage import Stage
from harness.store.metadata import Metadata
from harness.store.records import describe_file
from harness.store.store import Store


@dataclass(frozen=True)
class FileStage(Stage[Metadata, Store]):
    paths: tuple[Path, ...]
    kind = "file"

    def parameters(self) -> dict[str, object]:
        return {path.name: describe_file(path).digest for path in self.paths}

    def code(self) -> Code:
        return Code({})

    def compute(self, context: Store, folder: Path) -> Metadata:
        for path in self.paths:
            shutil.copyfile(path, folder / path.name)
        return Metadata()
