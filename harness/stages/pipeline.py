"""A run, from its inputs to its scores. One walk serves both looking a run up and computing it."""

import time
from contextlib import suppress

from harness.stages.adapt import adapt_stage
from harness.stages.chain import Missing, Stage, StageCache, StalePolicy
from harness.stages.context import WEIGHTS, RunContext
from harness.stages.fitted import Fitted
from harness.stages.probe import probe_stage
from harness.stages.question_types import Typing
from harness.stages.run_spec import Pruned, RunCallback, RunResult, RunSpec
from harness.stages.score import score_stage
from harness.stages.train import train_stage
from harness.store.records import Record
from harness.store.store import Damaged, Store

_COMPUTED_BY_WORKERS = ("classifier", "types", "train", "adapt", "score", "probe")


class Walk:
    def __init__(self, job: RunSpec, chain: StageCache, watch: RunCallback) -> None:
        self.job, self.chain, self.context = job, chain, RunContext(job, chain.store, watch)
        self.stages = {"encoder": job.inputs.encoder}
        self.stages |= {f"questions/{s}": record for s, record in job.inputs.questions.items()}
        if job.inputs.leaks:
            self.stages["leaks"] = job.inputs.leaks

    def types(self, *splits: str) -> dict[str, Record]:
        """By split. Empty if the run needs none, or if its data brings its own."""
        if self.job.inputs.typing is None:
            return {}
        typing = Typing(self.context, self.job.inputs.typing)
        classifier = self._get("classifier", typing.classifier_stage())
        return {s: self._get(f"types/{s}", typing.types_stage(classifier, s)) for s in splits}

    def run(self) -> RunResult:
        job, context = self.job, self.context
        trained = self._get("train", train_stage(context, self.types(*job.trained_splits)))
        has_model = WEIGHTS in trained.files
        adapted: dict[str, Record] = {}
        for stage, split in job.scored:
            if stage == "adapted" and has_model and not adapted:
                for role, domain in job.adapt_roles.items():
                    adapted[role] = self._get(role, adapt_stage(context, trained, domain))
            self._get(f"{stage}/{split}", score_stage(context, split, Fitted(trained, adapted)))
        types = {} if job.only else self.types(*job.inputs.questions)
        if job.probed and has_model:
            self._get("probe", probe_stage(context, trained, types))
        fitted = Fitted(trained, adapted).records
        for record in fitted if job.with_weights and not job.only else ():
            self.chain.store.folder(record)
        diverged = any(record.facts["diverged"] for record in fitted)
        return RunResult("diverged" if diverged else "done", self.stages, not self.chain.computed)

    def _get(self, role: str, stage: Stage) -> Record:
        self.context.watch.begin(role)
        self.stages[role] = self.chain.get(stage)
        return self.stages[role]


def look_up(job: RunSpec, chain: StageCache) -> RunResult:
    """The run's outcome if the store holds all of it, or else `pending`, with what it does hold."""
    walk = Walk(
        job, StageCache(chain.store, chain.stale, False, outdated=chain.outdated), RunCallback()
    )
    with suppress(Missing, Damaged):
        return walk.run()
    return RunResult("pending", walk.stages)


def compute(
    job: RunSpec, store: Store, stale: StalePolicy, watch: RunCallback, types_only: bool = False
) -> RunResult:
    """Compute whatever the run lacks. Weights that were freed or damaged are made again."""
    chain = StageCache(store, "reuse" if stale == "reuse" else "redo", while_waiting=watch.tick)
    began = time.perf_counter()
    while True:
        walk = Walk(job, chain, watch)
        try:
            if types_only:
                walk.types("id_train")
                return RunResult("pending", walk.stages)
            return walk.run()
        except Pruned:
            return RunResult("pruned", unstored_seconds=time.perf_counter() - began)
        except Damaged as damage:
            record = damage.record
            if record.kind not in _COMPUTED_BY_WORKERS or record.key in chain.with_weights:
                raise
            chain.with_weights.add(record.key)
        finally:
            for record in walk.stages.values():
                if record.kind in _COMPUTED_BY_WORKERS:
                    store.release(record)
