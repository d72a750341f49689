"""Going on from a published copy: its runs stand for those that the store lacks."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from harness.analysis.disambiguate import file_hashes
from harness.errors import InputError
from harness.settings import SPLITS
from harness.stages.run_spec import PATHS, RunSpec
from harness.store import roles
from harness.store.entries import SCORED, RunEntry
from harness.store.ledger import PUBLISHED, Ledger


class PublishedRuns:
    def __init__(self, ledger: Ledger | None = None) -> None:
        """Those of this output folder, if it began as a published copy."""
        runs = Ledger(ledger.folder / PUBLISHED).entries()[0] if ledger else []
        runs = [run for run in runs if run.status in SCORED and not run.is_outside]
        self._runs = {(run.config, run.seed, run.trial is None): run for run in runs}
        self._configs = {run.origin: run.config for run in runs}
        self._reported: dict[str, RunEntry] = {}
        """By arm, one of them that is still in the folder's report."""
        with suppress(InputError):  # The ledger is damaged, and about to be written again.
            for run in ledger.entries()[0] if ledger and runs else ():
                if own := self._runs.get((run.config, run.seed, run.trial is None)):
                    self._reported[run.arm if run.trial is None else run.family] = own

    def config_id(self, run: RunSpec) -> str | None:
        return self._configs.get(run.origin) if self._configs else None

    def find(self, run: RunSpec) -> RunEntry | None:
        if run.with_weights or not self._runs:
            return None
        found = self._runs.get((run.config_id, run.seed, not run.only))
        is_whole = found and all(roles.score(*scored) in found.stages for scored in run.scored)
        return found if is_whole else None

    def check(self, specs: Mapping[str, list[RunSpec]], choices: Mapping[str, str]) -> None:
        """Refuses an arm that no longer is what was published under its name."""
        for arm, own in specs.items():
            if (run := self._reported.get(arm)) is None or choices.get(arm) == "redo":
                continue
            if len(own) > 1:  # It is searched, and its runs' settings are meant to differ.
                causes = min((list(_other_inputs(spec, run)) for spec in own), key=len)
            elif own[0].config_id == run.config:
                continue
            else:
                causes = [*_other_inputs(own[0], run), *_other_settings(own[0], run)]
                causes = causes or ["another question-type classifier, or other dependencies"]
            if causes:
                raise InputError(
                    f"the published runs of {arm} had {'; '.join(causes)}, so new runs cannot join "
                    "them. Match that, or pass `--stale redo` to train the arm again."
                )


def _other_inputs(spec: RunSpec, run: RunEntry) -> Iterator[str]:
    for split in SPLITS:
        then, now = run.stages.get(roles.questions(split)), spec.inputs.questions.get(split)
        if then and now and then.digest != now.digest:
            a, b = file_hashes(then), file_hashes(now)
            domains = sorted({domain for domain, _ in a.items() ^ b.items()})
            which = ", ".join(domains) or "the same files, read in another way"
            yield f"other data in {split} ({which})"
        elif bool(then) != bool(now):
            yield f"data {'with' if then else 'without'} {split}"
    revision = run.stages[roles.ENCODER].metadata.revision
    if revision != spec.inputs.encoder.metadata.revision:
        yield f"the model {run.settings['model']}@{revision}"


def _other_settings(spec: RunSpec, run: RunEntry) -> Iterator[str]:
    for name, value in run.settings.items():
        if name not in PATHS and spec.values.get(name, value) != value:
            yield f"{name}: {value}, not {spec.values[name]}"
