"""Joining a real two-node Ray cluster, with a store on a local S3 server."""

import site
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from moto.server import ThreadedMotoServer
from ray.cluster_utils import Cluster

from harness.engine.private_ray import local_environment
from harness.engine.ray_cluster import environment, kept_local
from harness.store.store import Store
from tests.engine.test_ray_executor import assert_undisturbed
from tests.faults import faulty, steps
from tests.support import finish, start, wait_until, write_study


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"127.0.0.1:{server.get_host_and_port()[1]}"
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    with environment(keys | {"AWS_EC2_METADATA_DISABLED": "true"}):
        query = f"endpoint_override={endpoint}&scheme=http&region=us-east-1"
        uri = f"s3://bucket/store?{query}&allow_bucket_creation=true"
        Store(uri).create()
        yield uri
    server.stop()


@pytest.fixture(scope="module")
def cluster(s3):
    """Two nodes that each declare 2 cores and a GPU, and keep a cache of their own."""
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        kept_local(local_environment(Path(folder))),
        environment({"RAY_TMPDIR": folder}),
    ):
        cluster = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False})
        for name in "ab":
            with environment({"HARNESS_CACHE": f"{folder}/{name}"}):
                cluster.add_node(num_cpus=2, num_gpus=1)
        yield cluster
        cluster.shutdown()


def run(cluster, folder, *arguments):
    return start("run", "study.yaml", "--address", cluster.address, *arguments, cwd=folder)


def test_a_store_that_workers_cannot_see_is_refused_before_training(cluster, toy_study, tmp_path):
    write_study(tmp_path, toy_study(**faulty(tmp_path)))
    # This path is another folder in every process, as a laptop's disk is to a cluster.
    with environment({"PYTHONPATH": str(tmp_path)}):
        (tmp_path / "sitecustomize.py").write_text(
            "import pathlib; pathlib.Path.resolve = pathlib.Path.absolute"
        )
        process = run(cluster, tmp_path, "--store", "/proc/self/cwd/store")
    assert "does not see the store" in finish(process, expect=2)[1]
    assert not steps(tmp_path)


def test_a_cluster_that_is_not_there_is_refused(toy_study, cli, tmp_path):
    study = write_study(tmp_path, toy_study())
    assert "cannot join" in cli("run", study, "--address", "127.0.0.1:1", expect=2)


def test_trials_share_gpus_grow_when_out_of_memory_and_survive_a_lost_node(
    cluster, s3, toy_study, tmp_path
):
    study = toy_study(**faulty(tmp_path), seeds=5, resources={"gpus": 0.5, "checkpoint_seconds": 0})
    write_study(tmp_path, study)
    (tmp_path / "hold").touch()
    (tmp_path / "memory-4").touch()
    process = run(cluster, tmp_path, "--store", s3)
    wait_until(lambda: sum(step == 3 for _, step, *_ in steps(tmp_path)) == 4, process)
    held = [row[3:] for row in steps(tmp_path) if row[1] == 3]
    assert {share for _, _, share in held} == {"0.5"}
    assert list(Counter(held).values()) == [2, 2]  # Two trials on each node's GPU.

    cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
    (tmp_path / "hold").unlink()
    err = finish(process)[1]
    assert "its machine was lost" in err
    assert "faulty/4 (out of memory, so it gets 1 of a GPU)" in err
    # The two lost runs went on from their checkpoints in S3.
    assert sum(seed < 4 for seed, *_ in steps(tmp_path)) <= 4 * 4 + 2
    assert len(pl.read_parquet(tmp_path / "runs/study/scores.parquet")) == 5 * 2 * 9
    assert not (tmp_path / "runs/store").exists()
    assert_undisturbed(study, tmp_path)


def test_packages_installed_for_the_user_are_found_from_rays_private_home(tmp_path):
    command = [sys.executable, "-c", "import site; print(site.getuserbase())"]
    with kept_local(local_environment(tmp_path)):
        assert subprocess.check_output(command, text=True).strip() == site.getuserbase()
