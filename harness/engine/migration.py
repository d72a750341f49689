"""Taking over what release 0.1.0 stored. Its keys still hold, but it named code in another way.

What it got wrong has another key now. The user is told why that is computed again.
"""

import ast
import json
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Never

import pyarrow.parquet as pq

from harness.fingerprint import without_prose
from harness.methods.registry import plugin_of
from harness.notes import note
from harness.stages.code import Code
from harness.stages.context import RunContext
from harness.stages.data import DataStage
from harness.stages.predict import PredictStage, write_predictions
from harness.stages.score import ScoreStage
from harness.stages.stage import AnyStage, Context, Found, Stage
from harness.stages.train import TrainStage
from harness.store.metadata import Metadata, QuestionsMetadata
from harness.store.records import M, Record, Replaced, content_key
from harness.store.store import Store
from harness.training.trainer import frozen_parameters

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
        source = plugin.source if plugin and not plugin.is_class else None
        if record.code not in _training_fingerprints(source):
            return record
        if plugin and (reason := _mishandled(stage, found, store)):
            _say_again(reason)
            return None
        # What else the plug-in imports was not recorded, so that will count as changed.
        code = Code(dict(plugin.fingerprints[:1]) if plugin else {})
    today = {"code": code.digest, "sources": code.sources, "adopted": True}
    return store.save(record.model_copy(update=today))


def with_what_it_replaced(
    stage: Stage[M, Store], record: Record[M], before: Record[M] | None, store: Store
) -> Record[M]:
    """A data stage's new record. `before` stood under its key until now."""
    reasons: list[str] = []
    if not isinstance(stage, DataStage):
        return record
    if not (before := before or store.find(stage.kind, stage.key({}, reasons))):
        return record
    replaced = before.replaced
    if before.digest != record.digest:
        reason = reasons[0] if reasons else _difference(stage, before, record)
        replaced = Replaced(digest=before.digest, reason=reason)
    return store.save(record.model_copy(update={"replaced": replaced})) if replaced else record


def _difference(stage: DataStage[M], before: Record[Metadata], after: Record[Metadata]) -> str:
    old, new = before.metadata, after.metadata
    if not (isinstance(old, QuestionsMetadata) and isinstance(new, QuestionsMetadata)):
        return f"the labels of {stage.split} no longer take in the word beside a space"
    changes = [
        f"{name} in {domain}: {was:,} then, {now:,} now"
        for domain in old.domains.keys() & new.domains.keys()
        for (name, was), (_, now) in zip(old.domains[domain], new.domains[domain], strict=True)
        if was != now and isinstance(was, int)
    ]
    detail = "; ".join(sorted(changes)) or "its answers, their offsets or its line ends"
    return f"{stage.split or 'TREC'} is now read differently ({detail})"


def explain(stage: AnyStage, found: Found, store: Store) -> None:
    """Say why a stage is missing, if the store has it from before a correction."""
    reasons: list[str] = []
    forms: list[Stage[Metadata, Never]] = [stage]
    if isinstance(stage, PredictStage):
        forms.append(_PredictAndScore(stage))
    for form in forms:
        key = form.key(found, reasons)
        before = store.find(form.kind, key) if reasons else None
        # The key of a corrected stage may also be that of a right run with other settings.
        is_data = len(reasons) > len(stage.corrections())
        if before and (is_data or before.adopted or before.sources is None):
            for reason in reasons:
                _say_again(reason)


def _say_again(reason: str) -> None:
    note(f"Results that an earlier release stored are computed again: {reason}.")


def _mishandled(stage: TrainStage, found: Found, store: Store) -> str | None:
    """Why 0.1.0 trained this plug-in wrongly, if it did."""
    if stage.dependencies or stage.transformed:
        return None
    context = RunContext(stage.run, store)
    for types in stage.types.values():
        if record := found[types.id]:
            context.stages[types.role] = record
    method = context.build_method(context.fresh_model(), context.training_windows)
    if method.changes_model:
        return f"what {stage.run.settings.method} changes in the model now holds in every stage"
    if frozen_parameters(method):
        return f"the parts that {stage.run.settings.method} leaves in eval mode now stay frozen"
    return None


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

    if stage.run.languages[stage.split]:
        _say_again(f"{stage.split} is now scored by the rules of its languages")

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
