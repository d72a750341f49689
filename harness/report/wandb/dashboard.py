"""The out-of-domain F1 dashboard, as a W&B workspace."""

from typing import Any

from wandb_workspaces import workspaces as ws
from wandb_workspaces.reports.v2 import interface as wr

from harness.analysis.findings import Findings
from harness.analysis.results import Results, curve_phases
from harness.analysis.searches import is_number

_BY_ARM: dict[str, Any] = {
    "groupby": wr.Config("series"),
    "groupby_aggfunc": "mean",
    "groupby_rangefunc": "stddev",
}


def dashboard(results: Results, entity: str, project: str) -> Any:
    """A workspace of the study as it stands, not yet saved. Bands are deviations over seeds."""
    manifest = results.manifest
    varied = [*(arm.point for arm in manifest.arms), *(t.params for t in results.trial_entries)]
    numbers = {name for values in varied for name, value in values.items() if is_number(value)}
    numbers |= {n for entry in results.entries for n in entry.settings if n.startswith("lambda_")}
    scores = {manifest.selection_split: "objective", "out-of-domain F1": "ood/f1"}
    adapting = {phase for entry in results.entries for phase in curve_phases(entry)} - {"train"}
    sections: dict[str, list[wr.PanelTypes]] = {
        "Out-of-domain F1": [
            _bars("Mean over domains", "ood/f1"),
            _lines("Zero-shot (0) and adapted (1)", "ood/adapted", "ood/f1"),
            *(
                _lines(f"Validation F1 in {p}", f"{p}/step", f"{p}/val_f1")
                for p in sorted(adapting)
            ),
        ],
        "Differences": [wr.WeavePanelSummaryTable(table_name="tables/differences")],
        "By domain": [_bars(domain, f"ood/f1/{domain}") for domain in Findings(results).domains],
        "F1 against settings": [
            wr.ScatterPlot(title=f"{name}: {title}", x=wr.Config(name), y=wr.SummaryMetric(metric))
            for name in sorted(numbers)
            for title, metric in scores.items()
        ],
        "Training": [
            _lines("QA loss", "train/step", "train/qa"),
            _lines("Domain discriminator's loss", "train/step", "train/domain"),
            _lines("Question-type discriminator's loss", "train/step", "train/type"),
        ],
    }
    name = manifest.name
    # W&B refuses emoji in a workspace's name.
    title = f"OOD F1: {name.encode('ascii', 'replace').decode()}"
    return ws.Workspace(
        entity=entity,
        project=project,
        name=title,
        sections=[
            ws.Section(name=heading, panels=panels, is_open=True)
            for heading, panels in sections.items()
            if panels
        ],
        settings=ws.WorkspaceSettings(max_runs=50),
        runset_settings=ws.RunsetSettings(
            groupby=[ws.Config("arm")],
            filters=ws.And(ws.Config("study") == name, ws.Config("current") == True),  # noqa: E712
        ),
    )


def _bars(title: str, metric: str) -> wr.BarPlot:
    return wr.BarPlot(title=title, metrics=[metric], **_BY_ARM)


def _lines(title: str, x: str, y: str) -> wr.LinePlot:
    return wr.LinePlot(title=title, x=x, y=[y], **_BY_ARM)
