"""Whole studies through the command line, on a real local Ray."""

import json
import os
import platform
import shutil
import tomllib

import polars as pl
import psutil
import pytest
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

import harness
from harness.engine.forecast import Forecast
from harness.engine.heap import Heap
from tests.faults import survivors
from tests.support import ROOT, LocalStudy, finish, start, wait_until, write_study

METHODS = ["baseline", "adversarial", "friendly-kl", "friendly-nll", "maml-linear", "maml-mlp"]


@pytest.fixture(scope="module")
def ran(toy_study, tmp_path_factory):
    """All six methods, a plug-in that is searched, and W&B, run once for all of these tests."""
    folder = tmp_path_factory.mktemp("ran")
    shutil.copy(ROOT / "examples/group_dro.py", folder)
    arms = {name: {"method": name} for name in METHODS}
    arms["[b]dro"] = {"method": "group-dro", "tune": True}
    study = toy_study(
        seeds=2, arms=arms, plugins=["group_dro.py"], search={"configs": 3, "seeds": 2}
    )
    study["wandb"] = {"project": "tests", "mode": "offline"}
    write_study(folder, study)
    # The harness must keep Ray on this machine by itself.
    env = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
    process = start("run", "study.yaml", cwd=folder, env=env)
    wait_until((folder / "runs/study/progress.json").exists, process)
    family = psutil.Process(process.pid).children(recursive=True)
    (raylet,) = (child for child in family if child.name() == "raylet")
    seen = {
        "node": next(word for word in raylet.cmdline() if word.startswith("--node_ip_address")),
        "private_home": os.listdir(raylet.environ()["HOME"]),  # noqa: PTH208
        "sockets": [c for p in (raylet, raylet.parent()) for c in p.net_connections()],
        "second": finish(start("run", "study.yaml", cwd=folder), expect=2)[1],
    }
    seen["out"], seen["err"] = finish(process)
    return folder, seen | {"family": family}


@pytest.fixture
def copy(ran, tmp_path):
    """The finished study, moved into the folder that `cli` works in."""
    shutil.copytree(ran[0], tmp_path, dirs_exist_ok=True, symlinks=True)
    return tmp_path / "runs/study"


def test_every_method_ends_in_the_table_and_the_parquet_files(ran):
    folder, seen = ran
    runs = pl.read_parquet(folder / "runs/study/runs.parquet")
    scores = pl.read_parquet(folder / "runs/study/scores.parquet").filter(~pl.col("search"))
    own = runs.filter(~pl.col("search"))
    assert own["arm"].to_list() == [name for name in (*METHODS, "[b]dro") for _ in range(2)]
    assert set(runs["status"]) == {"done"}
    assert not runs["reused"].any()
    assert runs["seconds"].min() > 0
    assert len(scores) == 7 * 2 * 2 * 9  # Arms, seeds, stages, and three splits of three domains.
    means = scores.filter(arm="maml-mlp", stage="adapted", split="ood_test", domain="fable")["f1"]
    cell = f"{means.mean():.1f} ± {means.std():.1f}"
    assert cell in (folder / "runs/study/report.md").read_text()
    assert cell in " ".join(seen["out"].split())
    assert "[b]dro" in seen["out"]
    assert len(list((folder / "runs/study").rglob("*.wandb"))) == len(runs) + 1


def test_the_terminal_has_none_of_rays_chatter(ran):
    assert all(
        line.startswith("done: ") or "runs ended" in line for line in ran[1]["err"].splitlines()
    )
    assert "Trial" not in ran[1]["out"]


def test_ray_stays_on_loopback_and_leaves_nothing_running(ran):
    seen = ran[1]
    assert seen["node"] == "--node_ip_address=127.0.0.1"
    assert "ray_bootstrap_config.yaml" in seen["private_home"]
    assert {c.laddr.ip.removeprefix("::ffff:") for c in seen["sockets"]} == {"127.0.0.1"}
    assert not survivors(seen["family"])


def test_a_second_run_on_the_same_folder_is_refused(ran):
    assert "another `harness run` is using" in ran[1]["second"]


def test_running_again_trains_nothing_and_starts_no_ray(copy, cli, monkeypatch):
    monkeypatch.setattr("ray.init", None)
    before = pl.read_parquet(copy / "scores.parquet")
    assert "Everything is stored" in cli("plan", "study.yaml")
    results = harness.run("study.yaml", overrides=["wandb=null"], quiet=True)
    assert results.runs["reused"].all()
    assert results.scores.equals(before)
    assert "finished." in cli("status", copy)


def test_plan_counts_what_more_seeds_would_add_and_warns_of_a_small_disk(copy, cli, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: shutil._ntuple_diskusage(9, 9, 0))
    output = cli("plan", "study.yaml", "--set", "seeds=5")
    assert output.splitlines()[2].split()[:4] == ["baseline", "baseline", "5", "2"]
    assert "will lead with adapted F1 on ood_test" in output
    assert "Warning: only 0 MB of disk is free" in output


def test_the_forecast_counts_mamls_support_sets_and_inner_loop(toy_study, tmp_path):
    cheapest_first = {
        "no-inner-loop": {"method": "maml-linear", "inner_steps": 0},
        "recycled": {"method": "maml-linear", "support": "recycled"},
        "exact": {"method": "maml-linear"},
        "mlp": {"method": "maml-mlp"},
    }
    scheduler = LocalStudy(toy_study(arms=cheapest_first), tmp_path).scheduler
    flops = [Forecast(scheduler).work(run.missing[0]).flops for run in scheduler.queue]
    assert len(flops) == 4
    assert flops == sorted(set(flops))


def test_the_version_is_the_packages(cli):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert cli("--version").split() == [project["name"], project["version"]]


@pytest.mark.parametrize(
    "command", [["--help"], ["status", "runs/study"], ["report", "runs/study"]]
)
def test_light_commands_import_neither_torch_nor_ray(command, copy, tmp_path):
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    imports = finish(start(*command, cwd=tmp_path, env=env))[1]
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in modules
    assert modules.isdisjoint({"torch", "ray"})


def stored_answers(out, arm, stage):
    rows = harness.load_results(out).answers.filter(arm=arm, seed=0, stage=stage, split="ood_test")
    return dict(rows["id", "answer"].rows())


@pytest.mark.parametrize("arm", ["adversarial", "maml-mlp"])
def test_predict_gives_a_stored_runs_own_answers(arm, copy, cli, toy_files, tmp_path):
    cli("predict", copy, toy_files / "data/ood_test", "--arm", arm, "--out", "answers.csv")
    written = pl.read_csv(tmp_path / "answers.csv", infer_schema=False)
    assert dict(written["Id", "Predicted"].rows()) == stored_answers(copy, arm, "adapted")


def test_an_export_loads_in_stock_transformers_and_answers_as_the_run_did(copy, cli, toy_files):
    cli("export", copy, "friendly-kl")
    model = AutoModelForQuestionAnswering.from_pretrained(copy / "export/friendly-kl")
    tokenizer = AutoTokenizer.from_pretrained(copy / "export/friendly-kl")
    expected = stored_answers(copy, "friendly-kl", "adapted")
    for line in (toy_files / "data/ood_test/fable.jsonl").read_text().splitlines():
        context, (question, _) = json.loads(line).values()
        inputs = tokenizer(question["question"], context, return_tensors="pt")
        output = model(**inputs)
        inside = torch.tensor([part == 1 for part in inputs.sequence_ids()])
        allowed = (inside[:, None] & inside).triu().tril(29)
        spans = (output.start_logits.T + output.end_logits).masked_fill(~allowed, -torch.inf)
        first, last = divmod(spans.argmax().item(), len(inside))
        answer = context[inputs.token_to_chars(first).start : inputs.token_to_chars(last).end]
        assert answer == expected[question["id"]]


def test_export_and_predict_say_what_they_cannot_do(copy, cli, toy_files):
    assert "MLP" in cli("export", copy, "maml-mlp", expect=2)
    assert "--domain" in cli("export", copy, "maml-linear", expect=2)
    cli("export", copy, "maml-linear", "--domain", "fable")
    data = toy_files / "data/ood_test"
    assert "--arm" in cli("predict", copy, data, "--out", "p.json", expect=2)
    assert "no trained span head" in cli(
        "predict", toy_files / "model", data, "--out", "p", expect=2
    )


def test_gc_shows_then_frees_weights_and_keeps_every_score(copy, cli, tmp_path):
    def weights():
        return list((tmp_path / "runs/store").glob("[ta]*/*/*/weights.safetensors"))

    before, count = harness.load_results(copy).answers, len(weights())
    assert "Nothing was deleted" in cli("gc")
    assert len(weights()) == count > 0
    assert "trained weights" in cli("gc", "--yes")
    assert not weights()
    assert harness.load_results(copy).answers.equals(before)
    assert "Everything is stored" in cli("plan", "study.yaml")
    assert "harness run --weights" in cli("export", copy, "baseline", expect=2)


def test_a_folder_of_the_users_own_files_is_not_overwritten(toy_study, cli, tmp_path):
    (tmp_path / "report.md").write_text("My paper")
    assert "would be overwritten" in cli(
        "run", write_study(tmp_path, toy_study()), "--out", ".", expect=2
    )
    assert (tmp_path / "report.md").read_text() == "My paper"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heap is trimmed")
def test_a_worker_gives_the_holes_in_its_heap_back():
    blocks = [b"x" * 60_000 for _ in range(2000)]
    del blocks[::2]
    before = psutil.Process().memory_info().rss
    Heap(every_seconds=0).trim_if_due()
    assert before - psutil.Process().memory_info().rss > 40e6
