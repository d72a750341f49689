"""The files of a report."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from harness.analysis.findings import Findings
from harness.analysis.results import Results
from harness.errors import InputError
from harness.report.anonymous import anonymous
from harness.report.current import Summary
from harness.report.document import Document, as_html, as_markdown, compose
from harness.report.latex import LATEX_HEADER, latex_text, to_latex
from harness.report.packing import pack
from harness.report.summary import summarise
from harness.report.table import to_csv, to_markdown
from harness.report.vega import SIGNATURE, draw
from harness.report.wording import SYNTHETIC, count, listing
from harness.store.entries import SCORED
from harness.store.files import replacing, write_text
from harness.store.ledger import LINES, MANIFEST, PUBLISHED, Ledger

_FORMATS = ".md", ".csv", ".tex"
_METHODS_HEADER = "% Written by robustqa-harness, and again with each report unless this line goes."


def write_report(results: Results) -> Summary:
    """Write the parquet files, tables, plots, report.md and report.html into the study's folder."""
    return _write(results, quote_data=True)


def publish(results: Results, target: Path) -> Summary:
    """Write a copy that is fit to commit: no text from the data, and no local paths."""
    if (target / MANIFEST).exists():
        raise InputError(f"{target} is a study's output folder. Publish to a folder of its own.")
    if not Ledger(target).published and any((target / PUBLISHED).glob("*")):
        raise InputError(f"{target / PUBLISHED} is not from a report. Choose another folder.")
    copy = replace(anonymous(results), folder=target)
    if lost := _published_only(copy):
        raise InputError(
            f"{target} has {count(len(lost), 'finished run')} that {results.folder} lacks "
            f"({listing(lost)}). To keep them, go on from a copy of {target}. To drop them, "
            f"delete {target / PUBLISHED} first."
        )
    summary = _write(copy, quote_data=False)
    # A search over paths would leave them in its journal.
    is_clean = [t.params for t in copy.trial_entries] == [t.params for t in results.trial_entries]
    pack(copy, target / PUBLISHED, Ledger(results.folder).journal() if is_clean else None)
    return summary


def _published_only(results: Results) -> list[str]:
    """The runs in its folder that it has neither renamed nor trained again."""
    published, _ = Ledger(results.folder / PUBLISHED).entries()
    own = [run for run in results.entries if run.status in SCORED]
    names, identities = {run.run for run in own}, {(run.config, run.seed) for run in own}
    finished = (run for run in published if run.status in SCORED and run.trial is None)
    return [r.run for r in finished if r.run not in names and (r.config, r.seed) not in identities]


def _write(results: Results, quote_data: bool) -> Summary:
    folder = results.folder
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a report needs a folder.")
    document = compose(findings := Findings(results), quote_data)
    if not (folder / LINES).exists() and (own := next(_users_files(document, folder), None)):
        raise InputError(
            f"{own} is not from a report, and would be overwritten. Choose another folder."
        )
    _parquet(results.runs, folder / "runs.parquet")
    _parquet(results.scores, folder / "scores.parquet")
    manifest = results.manifest
    notes = [text for text in (manifest.note, manifest.synthetic and SYNTHETIC) if text]
    noted = {"note": manifest.note.strip().removesuffix(".")} if manifest.note else {}
    for table in document.tables:
        texts = (
            to_markdown(table, " ".join((document.setup, *notes))),
            to_csv(replace(table, constants=table.constants | noted)),
            to_latex(table, document.name, notes),
        )
        for suffix, text in zip(_FORMATS, texts, strict=True):
            write_text(folder / "tables" / f"{table.name}{suffix}", text)
    if not (methods := folder / "methods.tex").exists() or _says(methods, _METHODS_HEADER):
        write_text(methods, f"{_METHODS_HEADER}\n{latex_text(document.methods)}\n")
    _drop_outdated(folder / "tables", {t.name for t in document.tables}, LATEX_HEADER, *_FORMATS)
    drawings = _plots(document, folder / "plots")
    write_text(folder / "report.md", as_markdown(document))
    write_text(folder / "report.html", as_html(document, drawings))
    return summarise(findings, document)


def _says(path: Path, *texts: str) -> bool:
    return path.is_file() and all(text.encode() in path.read_bytes() for text in texts)


def _users_files(document: Document, folder: Path) -> Iterator[Path]:
    """The files that stand where the report's would go, and that no earlier report wrote."""
    pages = {folder / f"report.{s}": ("robustqa-harness", "Provenance") for s in ("md", "html")}
    frames = {folder / f"{n}.parquet": ("family", "config", "search") for n in ("runs", "scores")}
    is_ours = {path: _says(path, *texts) for path, texts in (pages | frames).items()}
    for table in document.tables:
        signed = _says(folder / "tables" / f"{table.name}.tex", LATEX_HEADER)
        is_ours |= {folder / "tables" / f"{table.name}{suffix}": signed for suffix in _FORMATS}
    for figure in document.figures:
        signed = _says(folder / "plots" / f"{figure.name}.svg", SIGNATURE)
        is_ours |= {folder / "plots" / f"{figure.name}.{s}": signed for s in ("svg", "pdf")}
    return (path for path, ours in is_ours.items() if path.exists() and not ours)


def _parquet(frame: pl.DataFrame, path: Path) -> None:
    with replacing(path) as draft:
        frame.write_parquet(draft)


def _plots(document: Document, folder: Path) -> dict[str, str]:
    drawings = {figure.name: draw(figure, folder) for figure in document.figures}
    _drop_outdated(folder, set(drawings), SIGNATURE, ".pdf", ".svg")
    return drawings


def _drop_outdated(folder: Path, current: set[str], signature: str, *suffixes: str) -> None:
    """Remove what an earlier report wrote and this one lacks. The user's own files stay.

    A report's files are known by the signature in the one with the last suffix.
    """
    for path in list(folder.glob(f"*{suffixes[-1]}")):
        if path.stem not in current and signature.encode() in path.read_bytes():
            for suffix in suffixes:
                path.with_suffix(suffix).unlink(missing_ok=True)
