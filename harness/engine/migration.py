"""Taking over what release 0.1.0 stored. Its keys still hold, but it named code in another way."""

import ast
import json
from functools import cache
from itertools import combinations
from pathlib import Path

import pyarrow.parquet as pq

from harness.fingerprint import without_prose
from harness.methods.registry import plugin_of
from harness.stages.code import Code
from harness.stages.data import DataStage
from harness.stages.predict import PredictStage, write_predictions
from harness.stages.score import ScoreStage
from harness.stages.stage import Context, Found, Stage
from harness.stages.train import TrainStage
from harness.store.metadata import Metadata
from harness.store.records import M, Record, content_key
from harness.store.store import Store

_AS_RELEASED = Code({})


def adopted(
    stage: Stage[M, Context], record: Record[M] | None, found: Found, store: Store
) -> Record[M] | None:
    """The stage's record in today's terms, given the one under its key: 0.1.0's, or None."""
    if isinstance(stage, PredictStage):
        return _predictions(stage, found, store)  # type: ignore[return-value]
    if record is None or isinstance(stage, DataStage):
        return record
    code = _AS_RELEASED
    if isinstance(stage, TrainStage):
        plugin = plugin_of(stage.run.settings.method, stage.run.config.plugins)
        if record.code not in _training_fingerprints(plugin and plugin.source):
            return record
        # What else the plug-in imports was not recorded, so that will count as changed.
        code = Code(dict(list(plugin.fingerprints.items())[:1]) if plugin else {})
    return store.save(record.model_copy(update={"code": code.digest, "sources": code.sources}))


class _PredictAndScore(Stage[Metadata, None]):
    """0.1.0 did both in one stage."""

    kind = "score"

    def __init__(self, predict: PredictStage) -> None:
        self._predict = predict

    def parameters(self) -> dict[str, object]:
        leaks = ScoreStage(self._predict.run, self._predict).leaks
        return self._predict.parameters() | {"leaks": leaks}


def _predictions(stage: PredictStage, found: Found, store: Store) -> Record[Metadata] | None:
    if not (scored := store.find("score", _PredictAndScore(stage).key(found))):
        return None

    def copy(folder: Path) -> Metadata:
        answers = pq.read_table(store.path(scored, "answers.parquet"))["answer"]
        write_predictions(answers.to_pylist(), folder)
        return Metadata()

    return store.put(stage.kind, stage.key(found), _AS_RELEASED.digest, copy, {}, scored.seconds)


@cache
def _training_fingerprints(plugin: str | None) -> set[str]:
    """Those that 0.1.0 gave a train stage, whichever of its own methods' files that imported."""
    digests = json.loads(Path(__file__).with_name("release_0_1.json").read_bytes())
    own = [content_key(ast.unparse(without_prose(plugin)))] if plugin else []
    return {
        content_key(sorted([*digests["always"], *by_python, *imported, *own]))
        for by_python in digests["by_python"]
        for count in range(len(digests["if_imported"]) + 1)
        for imported in combinations(digests["if_imported"], count)
    }
