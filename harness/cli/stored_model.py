"""Taking a run's model out of its study."""

from dataclasses import dataclass

from harness.analysis.findings import Findings
from harness.analysis.results import Results
from harness.cli.console import say
from harness.errors import InputError
from harness.model.hardware import detect
from harness.settings import SCORED_SPLITS, Settings
from harness.stages.context import RunContext
from harness.stages.fitted import Fitted
from harness.stages.run_spec import Inputs, RunSpec
from harness.stages.saved_method import SavedMethod
from harness.stages.weights import SAVED_METHOD
from harness.store import roles
from harness.store.entries import RunEntry
from harness.study.fields import build
from harness.study.space import Config


@dataclass(frozen=True)
class Choice:
    """Which of a study's models to take."""

    arm: str | None = None
    seed: int | None = None
    stage: str = "adapted"

    def runs(self, results: Results) -> list[RunEntry]:
        """The arm's finished runs, by seed."""
        findings = Findings(results, by_fold=True)
        if self.arm is None and len(findings.runs) > 1:
            raise InputError(f"say which arm with --arm: {', '.join(findings.runs)}.")
        arm = self.arm or next(iter(findings.runs))
        if arm not in findings.runs:
            arm, split = findings.resolve(arm), results.manifest.selection_split
            say(f"{arm} is the grid's best point on {split}.", stderr=True)
        if not (runs := findings.scored(arm)):
            raise InputError(f"{results.folder} has no finished run of {arm}.")
        if runs[0].is_outside:
            raise InputError(f"{arm} is an arm of predictions, so it has no model.")
        if self.stage == "zero_shot" and findings.setting(arm, "train.mix_ood"):
            raise InputError(f"{arm} trained on ood_train, so it has no zero-shot model.")
        return runs

    def run(self, results: Results) -> RunEntry:
        runs = self.runs(results)
        seed = results.manifest.seeds[0] if self.seed is None else self.seed
        if not (run := next((run for run in runs if run.seed == seed), None)):
            raise InputError(
                f"{results.folder} has no finished run of {runs[0].arm} on seed {seed}."
            )
        if not self.fitted(run).has_weights:
            raise InputError(f"{run.run} diverged before its first checkpoint, so it has no model.")
        return run

    def threshold(self, run: RunEntry) -> float | None:
        """Its no-answer threshold, if its data has unanswerable questions."""
        scores = (run.stages.get(roles.score(self.stage, split)) for split in SCORED_SPLITS)
        return next((record.metadata.threshold for record in scores if record), None)

    def fitted(self, run: RunEntry) -> Fitted:
        return Fitted.of(run.stages, self.stage)


def open_run(results: Results, run: RunEntry, fitted: Fitted, exact: bool = False) -> RunContext:
    """The context that the run was computed in, on this machine. `exact` is fp32 on the CPU."""
    store, stages, hardware = results.source.store, run.stages, detect(not exact)
    if not (store and all(map(store.is_whole, (stages[roles.ENCODER], *fitted.records)))):
        raise InputError(
            f"the weights of {run.run} were freed, are damaged or were not published. "
            "`harness run --weights` makes them again."
        )
    precision = hardware.native if hardware.native == run.settings["precision"] else "fp32"
    here = {"precision": "fp32" if exact else precision, "compile": False}
    is_adapted = fitted.adapted or run.settings["train.mix_ood"]
    repeat = f", the first of {run.repeats} repeats" * (bool(fitted.adapted) and run.repeats > 1)
    say(f"Using {run.run}, {'adapted' if is_adapted else 'zero-shot'}{repeat}.", stderr=True)
    if fitted.trained.metadata.changes_model:
        saved = SavedMethod.model_validate_json(
            store.path(fitted.trained, SAVED_METHOD).read_bytes()
        )
        # Runs that share their training may differ in how they decode.
        decoder = {
            n: run.settings[n] for n in ("min_answer_tokens", "max_answer_tokens", "language")
        }
        context = saved.restored(store, hardware.device, **here, **decoder)
        context.stages.update(stages.items())
        return context
    config = Config(build(Settings, run.settings | here), {})
    inputs = Inputs(encoder=stages[roles.ENCODER], head=stages.get(roles.HEAD))
    return RunContext(
        RunSpec(run.arm, config, inputs, hardware.device, run.seed), store, stages=stages
    )
