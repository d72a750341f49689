"""What a report's numbers came from."""

import io
from collections.abc import Mapping

from ruamel.yaml import YAML

from harness.analysis.findings import Findings
from harness.report.arm_table import shared_settings
from harness.report.table import MISSING, Cell, Table, number
from harness.settings import SPLITS
from harness.store import roles


def data_table(findings: Findings) -> Table | None:
    rows = {}
    for entry in (runs[0] for arm in findings.runs if (runs := findings.scored(arm))):
        data, leaks = str(entry.settings.get("data")), entry.stages.get(roles.LEAKS)
        for split in SPLITS:
            record = entry.stages.get(roles.questions(split))
            for domain, counted in sorted(record.metadata.domains.items()) if record else ():
                reported = leaks and split == findings.manifest.reported_split
                leaked = leaks.metadata.domains.get(domain, 0) if leaks and reported else None
                counts = (counted.questions, counted.passages, counted.repaired, leaked)
                hashes = " ".join(counted.sources)
                rows[data, split, domain, hashes, leaked] = [
                    *map(Cell, (data, split, domain)),
                    *(number(count, ",.0f") for count in counts),
                    Cell(hashes) if hashes else MISSING,
                ]
    if not rows:
        return None
    return Table(
        "data",
        "Data",
        "Repaired: answers whose offsets were realigned. Leaked: questions that an earlier split "
        "has too, left out of the reported scores.",
        ["data", "split", "domain", "questions", "passages", "repaired", "leaked", "file hashes"],
        list(rows.values()),
        {"encoder": shared_settings(findings, findings.runs, always=True)["encoder"]},
    )


def listings(findings: Findings) -> dict[str, str]:
    """YAML texts, by title."""
    manifest = findings.manifest
    firsts = {arm: runs[0] for arm, runs in findings.runs.items() if runs}
    settings = {arm: {"method": run.method} | run.settings for arm, run in firsts.items()}
    shared = {
        name: value
        for name, value in next(iter(settings.values()), {}).items()
        if all(name in other and other[name] == value for other in settings.values())
    }
    by_arm = {
        arm: {name: value for name, value in own.items() if name not in shared}
        for arm, own in settings.items()
    }
    encoders = {
        str(run.settings.get("model")): run.stages[roles.ENCODER].metadata.model_dump(
            exclude_defaults=True
        )
        for arm in findings.runs
        for run in findings.scored(arm)
        if roles.ENCODER in run.stages
    }
    parts: dict[str, Mapping[str, object]] = {
        "The study": manifest.study,
        "Resolved settings": {"every arm": shared, "by arm": by_arm},
        "Encoders and their revisions": encoders,
        "Versions and hardware": {"versions": manifest.versions, "hardware": manifest.hardware},
    }
    return {title: _yaml(content) for title, content in parts.items() if content}


def _yaml(content: Mapping[str, object]) -> str:
    writer, stream = YAML(), io.StringIO()
    writer.representer.ignore_aliases = lambda _: True
    writer.dump(content, stream)
    return stream.getvalue()
