"""The out-of-domain F1 dashboard, as a W&B workspace."""

from typing import Any

from wandb_workspaces import workspaces as ws
from wandb_workspaces.reports.v2 import interface as wr

from harness.analysis.findings import Findings
from harness.analysis.results import Results, curve_phases

_BY_ARM: dict[str, Any] = {
    "groupby": wr.Config("arm"),
    "groupby_aggfunc": "mean",
    "groupby_rangefunc": "stddev",
}


def dashboard(results: Results, entity: str, project: str) -> Any:
    """A workspace of the study's own runs, not yet saved. Bands are seeds' standard deviations."""
    lambdas = {name for e in results.entries for name in e.settings if name.startswith("lambda_")}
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
        "By domain": [_bars(domain, f"ood/f1/{domain}") for domain in Findings(results).domains],
        "Lambda against F1": [
            wr.ScatterPlot(title=name, x=wr.Config(name), y=wr.SummaryMetric("ood/f1"))
            for name in sorted(lambdas)
        ],
        "Training": [
            _lines("QA loss", "train/step", "train/qa"),
            _lines("Domain discriminator's loss", "train/step", "train/domain"),
            _lines("Question-type discriminator's loss", "train/step", "train/type"),
        ],
    }
    name = results.manifest.name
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
            filters=ws.And(ws.Config("study") == name, ws.Config("search") == False),  # noqa: E712
        ),
    )


def _bars(title: str, metric: str) -> wr.BarPlot:
    return wr.BarPlot(title=title, metrics=[metric], **_BY_ARM)


def _lines(title: str, x: str, y: str) -> wr.LinePlot:
    return wr.LinePlot(title=title, x=x, y=[y], **_BY_ARM)
