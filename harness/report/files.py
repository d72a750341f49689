"""The files of a report."""

from harness.analysis.findings import Findings
from harness.analysis.results import Results
from harness.report import tables
from harness.report.table import to_markdown
from harness.store.files import replacing, write_text


def write_report(results: Results) -> None:
    for name, frame in {"runs": results.runs, "scores": results.scores}.items():
        with replacing(results.folder / f"{name}.parquet") as draft:
            frame.write_parquet(draft)
    findings = Findings(results)
    headline = tables.by_domain(findings, findings.stage, "f1")
    write_text(results.folder / "report.md", to_markdown(headline))
