import json
import struct
import threading
from collections import defaultdict
from statistics import fmean
from types import SimpleNamespace

import pytest
import wandb
from wandb.proto.wandb_internal_pb2 import Record

from harness.analysis.findings import Findings
from harness.errors import InputError
from harness.report.wandb.dashboard import dashboard
from harness.report.wandb.tracking import Tracker, upload
from tests.analysis.studies import Study
from tests.report.wandb.server import Server

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:wandb_workspaces")
OFFLINE = {"project": "qa", "entity": None, "mode": "offline"}


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """W&B with no credentials, pointed at a local server."""
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for name in ("WANDB_API_KEY", "WANDB_MODE", "WANDB_IDENTITY_TOKEN_FILE"):
            monkeypatch.delenv(name, raising=False)
        for name in ("HOME", "NETRC", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR", "WANDB_CACHE_DIR"):
            monkeypatch.setenv(name, str(tmp_path / name))
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        yield server
        wandb.teardown()
        server.shutdown()


def records(path):
    """A .wandb file is a LevelDB log: chunks with 7-byte headers, in blocks of 32 KiB."""
    data, place, whole = path.read_bytes(), 7, b""
    while place + 7 <= len(data):
        if (room := 32768 - place % 32768) < 7:
            place += room
            continue
        length, kind = struct.unpack_from("<HB", data, place + 4)
        whole += data[place + 7 : place + 7 + length]
        place += 7 + length
        if kind in (1, 4):
            yield Record.FromString(whole)
            whole = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def logged(folder):
    """The offline runs in a folder, by name."""
    runs = {}
    for path in folder.glob("wandb/offline-run-*/*.wandb"):
        found = list(records(path))
        start = next(record.run for record in found if record.HasField("run"))
        assert start.display_name not in runs, "a run was logged twice"
        runs[start.display_name] = SimpleNamespace(
            start=start,
            config=values(start.config.update),
            history=[values(r.history.item) for r in found if r.HasField("history")],
            summary=values(item for record in found for item in record.summary.update),
            exit_code=next(r.exit.exit_code for r in found if r.HasField("exit")),
        )
    return runs


def only_advice(text):
    assert "offline files are in" in text


def curve(run, metric):
    return sorted((row["train/step"], row[metric]) for row in run.history if metric in row)


def two_runs(folder, **manifest):
    study = Study(folder / "study", questions=2, **manifest)
    for seed in (0, 1):
        train = study.training(qa=[3 + seed, 2, 1], domain=[1, 1, 1], type=[2, 2, 2])
        stages = {"train": train, "adapt": study.training(val_f1=[40, 50, 45])}
        zero_shot = {"zero_shot/ood_test": 30}
        study.run("kl", seed, [40, 40, 60, 70], zero_shot, stages, {"lambda_adv": 0.3})
    return study


def test_runs_that_overlap_get_their_own_curves_settings_and_scores(tmp_path, server):
    study, warnings = two_runs(tmp_path, wandb=OFFLINE), []
    results, (first, second) = study.results(), study.entries
    tracker = Tracker(results.manifest, results.folder, warnings.append)
    tracker.log(first, "train", [(10, "qa", 3.0), (10, "live", 7.0)])
    tracker.log(second, "train", [(20, "qa", 2.0)])
    tracker.log(first, "train", [(10, "qa", 3.0), (20, "qa", 2.0)])
    tracker.finish(second)
    tracker.finish(first)
    tracker.close(results)

    runs = logged(results.folder)
    (advice,) = warnings
    assert f"{results.folder}/wandb" in advice and "harness wandb" in advice and not server.requests
    assert set(runs) == {"kl seed 0", "kl seed 1", "study summary"}
    assert curve(runs["kl seed 0"], "train/qa") == [(10, 3), (20, 2), (30, 1)]
    assert curve(runs["kl seed 0"], "train/live") == [(10, 7)]
    run = runs["kl seed 1"]
    assert curve(run, "train/qa") == [(10, 4), (20, 2), (30, 1)]
    assert (run.start.project, run.start.run_group, run.start.job_type) == ("qa", "study", "kl")
    assert (run.config["lambda_adv"], run.config["adapt"]) == (0.3, {"kind": "finetune"})
    scores = [run.summary[key] for key in ("ood/f1", "ood/f1/wiki", "zero_shot/ood_test/f1")]
    assert scores == [52.5, 65, 30]

    (table,) = results.folder.glob("wandb/offline-run-*/files/media/table/tables/adapted_f1*")
    assert json.loads(table.read_text())["data"][0][:3] == ["kl", 2, 40]
    assert not any(b"ecret" in p.read_bytes() for p in results.folder.glob("wandb/**/*.json"))


def test_a_rerun_sends_only_what_is_new_and_replaces_a_failed_run(tmp_path):
    study = two_runs(tmp_path, wandb=OFFLINE)
    study.run("kl", 2, status="failed", settings={"lambda_adv": 0.3})

    def command():
        results = study.results()
        Tracker(results.manifest, results.folder, only_advice).close(results)
        return {p: p.stat().st_mtime_ns for p in study.folder.glob("wandb/offline-run-*/*.wandb")}

    before = command()
    assert logged(study.folder)["kl seed 2"].exit_code == 1
    assert command() == before
    study.run("kl", 2, 55, settings={"lambda_adv": 0.3})
    assert len(before.items() & command().items()) == 2
    runs = logged(study.folder)
    assert (len(runs), runs["kl seed 2"].summary["ood/f1"]) == (4, 55)


def test_a_study_that_names_no_project_logs_nothing(tmp_path):
    results = two_runs(tmp_path).results()
    tracker = Tracker(results.manifest, results.folder, only_advice)
    tracker.log(results.entries[0], "train", [(1, "qa", 1.0)])
    tracker.finish(results.entries[0])
    tracker.close(results)
    assert not (results.folder / "wandb").exists()
    with pytest.raises(InputError, match="names no W&B project"):
        upload(results)


def test_without_a_key_an_upload_goes_offline_and_says_how_to_send_it(tmp_path, server):
    results, said = two_runs(tmp_path).results(), []
    upload(results, "qa", say=said.append)
    upload(results, "qa", say=said.append)
    assert f"`wandb login`, then `harness wandb {results.folder} --project qa`" in said[1]
    assert "Logged 2 new runs." in said[1] and "Logged 0 new runs." in said[3]
    assert (len(logged(results.folder)), server.requests) == (3, 0)


def test_a_refusing_server_costs_one_warning_and_no_exception(tmp_path, server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    server.refusing = True
    results, warnings = two_runs(tmp_path, wandb=OFFLINE | {"mode": "online"}).results(), []
    tracker = Tracker(results.manifest, results.folder, warnings.append)
    for entry in results.entries:
        tracker.log(entry, "train", [(1, "qa", 1.0)])
        tracker.finish(entry)
    tracker.close(results)
    assert server.requests > 0
    assert len(warnings) == 1 and "W&B logging stopped" in warnings[0]
    with pytest.raises(InputError, match="did not take the upload"):
        upload(results)


def test_uploads_add_no_duplicate_rows_and_one_dashboard(tmp_path, server, monkeypatch):
    results, said = two_runs(tmp_path, wandb=OFFLINE).results(), []
    Tracker(results.manifest, results.folder, only_advice).close(results)
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    upload(results, say=said.append)
    upload(results, say=said.append)
    assert said[::2] == ["Sent 2 new runs to qa.", "Sent 0 new runs to qa."]
    assert said[1] == said[3] and "/team/qa" in said[1]
    assert server.operations["UpsertView2"] == 1
    assert logged(results.folder) == {}
    # Three steps of each of two phases and two stages' scores; one row of tables.
    assert sorted(map(len, server.history.values())) == [1, 8, 8]

    # As after `wandb sync`: the server has runs that this folder does not know it has.
    (results.folder / "wandb/sent.jsonl").unlink()
    upload(results, say=said.append)
    assert sorted(map(len, server.history.values())) == [1, 8, 8]


def test_a_run_that_is_cut_short_while_it_is_redone_is_sent_again_whole(tmp_path):
    results = two_runs(tmp_path, wandb=OFFLINE).results()
    Tracker(results.manifest, results.folder, only_advice).close(results)
    tracker = Tracker(results.manifest, results.folder, only_advice)
    tracker.log(results.entries[0], "train", [(10, "qa", 3.0)])
    tracker.close(results)
    run = logged(results.folder)["kl seed 0"]
    assert (run.exit_code, len(curve(run, "train/qa"))) == (0, 3)


def test_the_dashboard_plots_only_what_runs_log(tmp_path):
    results = two_runs(tmp_path, wandb=OFFLINE).results()
    Tracker(results.manifest, results.folder, only_advice).close(results)
    run = logged(results.folder)["kl seed 0"]
    workspace = dashboard(results, "team", "qa")
    plotted = set()
    for panel in (panel for section in workspace.sections for panel in section.panels):
        for field in ("x", "y", "metrics", "groupby"):
            value = getattr(panel, field, [])
            plotted |= {getattr(v, "name", v) for v in (value if type(value) is list else [value])}
    assert {"series", "lambda_adv", "objective", "ood/f1/news", "train/type"} <= plotted
    assert plotted <= {*run.config, *run.summary, *(key for row in run.history for key in row)}


def on_dashboard(server, results, title):
    """A panel's points, from the workspace's own filters and groups and what the server has."""
    workspace = dashboard(results, "team", "qa")
    (panel,) = (p for s in workspace.sections for p in s.panels if getattr(p, "title", "") == title)
    filters = workspace._to_model().spec.section.run_sets[0].filters

    def passes(run, rule):
        assert (rule["op"], rule["key"]["section"]) == ("=", "config")
        assert rule.get("connector", "AND") == "AND"
        return run.get(rule["key"]["name"]) == rule["value"]

    shown = [run for run in server.runs() if all(passes(run, rule) for rule in filters["filters"])]
    is_bars, groups = hasattr(panel, "metrics"), defaultdict(list)
    metric = getattr(metric := panel.metrics[0] if is_bars else panel.y, "name", metric)
    for run in (run for run in shown if metric in run["summary"]):
        groups[run[(panel.groupby if is_bars else panel.x).name]].append(run["summary"][metric])
    return {name: fmean(values) for name, values in groups.items()}


def test_the_dashboard_equals_the_report_after_changes_and_deletions(tmp_path, server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)

    def send(folder, arm, means, weight):
        study = Study(tmp_path / folder / "study", questions=2, types=False)
        study.runs(arm, means, settings={"lambda_adv": weight})
        study.run(f"{arm}[trial=0]", 9, 70, settings={"lambda_adv": 0.9}, trial=0)
        upload(results := study.results(), "qa", say=(said := []).append)
        expected = {arm: fmean(Findings(results).by_seed(arm).values())}
        assert on_dashboard(server, results, "Mean over domains") == expected
        assert on_dashboard(server, results, "lambda_adv: ood_val") == {
            weight: fmean(means),
            0.9: 70,
        }
        return said[0]

    send("trial", "kl", [10, 11], 0.1)
    send("real", "kl", [50, 52], 0.3)
    send("real", "renamed", [50, 52], 0.3)
    for folder in ("real", "elsewhere"):
        current = (r for r in server.runs() if r["current"] and r.get("arm") == "renamed")
        server.delete(next(current)["id"])
        send(folder, "renamed", [50, 52], 0.3)
    assert len(server.deleted) == 2


def test_runs_that_were_sent_in_an_earlier_layout_are_replaced(tmp_path, server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    study = Study(tmp_path / "study", questions=2, types=False)
    study.runs("kl", [50])
    for layout in (1, 2):
        monkeypatch.setattr("harness.report.wandb.project._LAYOUT", layout)
        upload(study.results(), "qa", say=print)
    assert [run["current"] for run in server.runs() if run.get("arm")] == [False, True]


def test_a_run_that_a_later_command_resumes_has_each_step_once(tmp_path, server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    monkeypatch.setenv("SM_TRAINING_ENV", "{}")
    study = two_runs(tmp_path, wandb=OFFLINE | {"mode": "online"})
    entry = study.entries[0]
    study.entries[0] = entry.model_copy(update={"status": "pending"})
    for rows in ([(10, "qa", 3.0), (20, "qa", 2.0)], [(20, "qa", 2.0)]):
        tracker = Tracker((results := study.results()).manifest, results.folder, pytest.fail)
        tracker.log(entry, "train", rows)
        tracker.close(results)
        study.entries[0] = entry
    (run,) = (run["id"] for run in server.runs() if run.get("seed") == 0)
    rows = map(json.loads, server.history[run])
    assert [row["train/step"] for row in rows if "train/qa" in row] == [10, 20, 30]
