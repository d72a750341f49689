"""Whole studies through the command line, on a real local Ray."""

import os
import shutil

import polars as pl
import psutil
import pytest

import harness
from tests.faults import survivors
from tests.support import ROOT, finish, start, stock_answers, table_answers, wait_until, write_study

METHODS = ["baseline", "adversarial", "friendly-kl", "friendly-nll", "maml-linear", "maml-mlp"]


@pytest.fixture(scope="module")
def ran(toy_study, tmp_path_factory):
    """All six methods, a plug-in that is searched, and W&B, run once for all of these tests."""
    folder = tmp_path_factory.mktemp("ran")
    shutil.copy(ROOT / "examples/group_dro.py", folder)
    arms = {name: {"method": name} for name in METHODS}
    arms["[b]dro"] = {"method": "group-dro", "tune": True}
    study = toy_study(
        seeds=2,
        resources={"cpus": 1},
        arms=arms,
        plugins=["group_dro.py"],
        search={"configs": 3, "seeds": 2},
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
    ours = (
        "done: ",
        "note: ",
        "Running on ",
        "W&B's offline",
        "  ",
        "Preparing",
        "Starting",
        "Writing",
    )
    lines = ran[1]["err"].splitlines()
    assert [line for line in lines if not (line.startswith(ours) or "runs ended" in line)] == []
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
    monkeypatch.setattr("harness.engine.cluster_info.private_ray", None)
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
    return table_answers(harness.load_results(out), arm=arm, stage=stage)


@pytest.mark.parametrize("arm", ["adversarial", "maml-mlp"])
def test_predict_gives_a_stored_runs_own_answers(arm, copy, cli, toy_files, tmp_path):
    cli("predict", copy, toy_files / "data/ood_test", "--arm", arm, "--out", "answers.csv")
    written = pl.read_csv(tmp_path / "answers.csv", infer_schema=False)
    assert dict(written["Id", "Predicted"].rows()) == stored_answers(copy, arm, "adapted")


def test_an_export_loads_in_stock_transformers_and_answers_as_the_run_did(copy, cli, toy_files):
    cli("export", copy, "friendly-kl")
    found = stock_answers(copy / "export/friendly-kl", toy_files / "data/ood_test/fable.jsonl")
    assert found.items() <= stored_answers(copy, "friendly-kl", "adapted").items()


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


def test_the_local_executor_gives_rays_results(copy, cli):
    on_ray = harness.load_results(copy)
    fixed = ["wandb=null", "arms.[b]dro.tune=false"]
    local = harness.run("study.yaml", "here", store="s", overrides=fixed, local=True, quiet=True)
    digests = (
        {
            e.run: {role: r.digest for role, r in e.stages.items()}
            for e in r.entries
            if "dro" not in e.arm
        }
        for r in (on_ray, local)
    )
    assert next(digests) == next(digests)
    assert not local.runs["reused"].any()


def test_a_rerun_uses_the_store_that_its_folder_names(toy_study, cli, tmp_path):
    study = write_study(tmp_path, toy_study())
    cli("run", study, "--local", "--store", "elsewhere")
    assert "Everything is stored" in cli("plan", study)
    assert harness.run(study, quiet=True).runs["reused"].all()
    assert not (tmp_path / "runs/store").exists()
    (tmp_path / "elsewhere").rename(tmp_path / "moved")
    assert "which is not there" in cli("run", study, expect=2)
    assert harness.run(study, store="moved", quiet=True).runs["reused"].all()


def test_status_needs_no_right_to_write(copy, cli, monkeypatch):
    def read_only(path, flags, *more, **named):
        assert not flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT), path
        return opening(path, flags, *more, **named)

    opening, before = os.open, sorted(copy.iterdir())
    monkeypatch.setattr(os, "open", read_only)
    assert "finished." in cli("status", copy)
    assert sorted(copy.iterdir()) == before
