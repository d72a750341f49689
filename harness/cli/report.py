"""`harness report`: the tables and the page, from what has finished."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.cli.console import console, say
from harness.errors import InputError
from harness.report.current import Summary, current_summary, remember, report_inputs
from harness.report.terminal import print_summary
from harness.store.ledger import Ledger

if TYPE_CHECKING:
    from harness.analysis.results import Results


def report(folders: Sequence[Path], out: Path | None, publish: Path | None) -> None:
    if len(folders) > 1 and not (out or publish):
        raise InputError("to report several studies together, say where with --out.")
    target = out or publish
    summary = _elsewhere(folders, target, out, publish) if target else renew_report(folders[0])
    print_summary(summary, console())
    say(f"Report: {(publish or out or folders[0]) / 'report.html'}")


def renew_report(folder: Path, results: "Results | None" = None) -> Summary:
    """Write the folder's own report, unless it is up to date."""
    if summary := current_summary(folder, inputs := report_inputs(folder)):
        return summary
    from harness.analysis.results import load_results
    from harness.report.files import write_report

    remember(folder, inputs, summary := write_report(results or load_results(folder)))
    return summary


def _elsewhere(
    folders: Sequence[Path], target: Path, out: Path | None, publish: Path | None
) -> Summary:
    from harness.analysis.results import combine, load_results
    from harness.report import files

    studies = [load_results(folder) for folder in folders]
    is_own = [target.resolve()] == [folder.resolve() for folder in folders]
    if out and Ledger(out).files[0].exists() and not is_own and out != publish:
        raise InputError(f"{out} is another study's output folder. Choose another --out.")
    results = combine(studies, target) if out or len(studies) > 1 else studies[0]
    if publish and (not out or out.resolve() == publish.resolve()):
        return files.publish(results, publish)
    if publish:
        files.publish(results, publish)
    return files.write_report(results)
