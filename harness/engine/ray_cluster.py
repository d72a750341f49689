"""Starting a private Ray on this machine, or joining a cluster."""

import logging
import os
import secrets
import site
import socket
import subprocess
import sys
import tempfile
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import ray
from ray._private import ray_constants, services, state
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from harness.engine import ray_cleanup
from harness.engine.resources import Node
from harness.errors import InputError, last_line
from harness.model.hardware import Hardware, detect
from harness.stages.code import package_fingerprint
from harness.store.store import Store

T = TypeVar("T")
_LONGEST_RAY_FOLDER = 43  # Its sockets' paths have a limit.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "PYTHONBREAKPOINT": "",  # Ray sets its own debugger for good, unless this is put back.
}
_OPTIONS: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def kept_local(home: Path) -> Iterator[None]:
    """Ray processes that start in here contact nothing outside this machine."""
    # Unless this file is in its HOME, Ray asks the clouds' metadata addresses who hosts it.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    variables = {"HOME": str(home), "HARNESS_USER_HOME": str(Path.home())}
    variables["PYTHONUSERBASE"] = site.getuserbase()  # Where `pip install --user` put things.
    # Unless this is off, it listens on the address that faces the internet. It reads the variable
    # as it is imported, which has happened by now.
    variables[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    # A token keeps the machine's other users out. Ray would go on using an earlier start's.
    variables["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    AuthenticationTokenLoader.instance().reset_cache()
    try:
        with environment(_QUIET | variables):
            yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


@contextmanager
def _in_own_sessions() -> Iterator[None]:
    """`timeout` and a closing terminal signal a whole group, which must not end Ray at once."""
    stock = services.ConsolePopen
    services.ConsolePopen = partial(stock, start_new_session=True)  # type: ignore[assignment, misc]
    try:
        yield
    finally:
        services.ConsolePopen = stock  # type: ignore[misc]


@contextmanager
def local_ray(machine: Node) -> Iterator[None]:
    """A Ray of our own, which leaves nothing behind."""
    roomy = len(tempfile.gettempdir()) + len("/rqa-12345678/ray") <= _LONGEST_RAY_FOLDER
    folder = Path(tempfile.mkdtemp(prefix="rqa-", dir=None if roomy else "/tmp")).resolve()
    command = [sys.executable, "-P", ray_cleanup.__file__, str(folder)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, start_new_session=True):
        try:
            with kept_local(folder), _in_own_sessions(), warnings.catch_warnings(action="ignore"):
                ray.init(
                    address="local",
                    num_cpus=int(machine["CPU"]),
                    num_gpus=int(machine["GPU"]),
                    include_dashboard=False,
                    object_store_memory=200 << 20,
                    _temp_dir=str(folder / "ray"),
                    **_OPTIONS,
                )
            yield
        finally:
            ray.shutdown()
            AuthenticationTokenLoader.instance().reset_cache()


def restore_home() -> None:
    """In a worker of a local Ray: go back to the user's own caches and credentials."""
    if home := os.environ.get("HARNESS_USER_HOME"):
        os.environ["HOME"] = home


@contextmanager
def joined_ray(address: str | None) -> Iterator[None]:
    """The cluster at `address`, or the Ray that the user's program has started."""
    if ray.is_initialized():
        yield
        return
    host, _, port = (address or "").rpartition(":")
    try:
        if address != "auto":
            # Ray itself would keep trying for minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        with environment(_QUIET), warnings.catch_warnings(action="ignore"):
            ray.init(address=address, **_OPTIONS)
    except (OSError, ValueError, OverflowError, RuntimeError, RayError) as error:
        raise InputError(
            f"cannot join a Ray cluster at {address!r}: {error}. --address takes the head node's "
            "HOST:PORT, or `auto` on a node of the cluster."
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


def _working_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def node_resources() -> list[Node]:
    return [node["Resources"] for node in _working_nodes()]


def on_a_node(with_gpu: bool, function: Callable[..., T], *given: object) -> T:
    """Call the function in a process of its own, on a whole GPU if one is free."""

    def call() -> T:
        restore_home()
        return function(*given)

    free = ray.available_resources().get("GPU", 0)
    # Others may hold a part of every GPU, and a whole one might never come free.
    gpus = 0 if not with_gpu else 1 if free == ray.cluster_resources().get("GPU") else 1e-3
    try:
        found: T = ray.get(ray.remote(num_cpus=0, num_gpus=gpus, max_calls=1)(call).remote())
    except RayError as error:
        raise InputError(f"a worker cannot use its device: {_cause(error)}") from None
    return found


def _cause(error: RayError) -> str:
    return last_line(str(getattr(error, "cause", error)))


def inspect_cluster(store: Store, use_gpus: bool) -> Hardware:
    """The hardware that runs will get. Refuses nodes that could not do their part."""
    nodes = _working_nodes()
    if with_gpus := [node for node in nodes if use_gpus and node["Resources"].get("GPU")]:
        nodes = with_gpus
    elif use_gpus and (state.state.get_max_resources_from_cluster_config() or {}).get("GPU"):
        raise InputError(
            "the Ray cluster can start nodes with GPUs, but none is up, so the study would train "
            "on CPUs. Keep one such worker up, or set resources.gpus: 0."
        )
    if not nodes:
        raise InputError("the Ray cluster has no node with a CPU to run on.")
    marker = f"scratch/visit-{uuid.uuid4().hex}"
    store.write(marker, "")
    visit = ray.remote(num_cpus=0, max_calls=1)(_visit)
    # Without asking for a GPU, which others may be using, Ray would hide them from the task.
    visible = {"env_vars": {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}} if with_gpus else None
    try:
        visits = [
            visit.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
                runtime_env=visible,
            ).remote(store.uri, marker, package_fingerprint(), bool(with_gpus))
            for node in nodes
        ]
        found: list[Hardware] = []
        for node, answer in zip(nodes, visits, strict=True):
            try:
                found.append(ray.get(answer))
            except RayError as error:
                raise InputError(
                    f"the node {node['NodeManagerAddress']} cannot work: {_cause(error)}"
                ) from None
    finally:
        store.delete(marker)
    if len({hardware.device for hardware in found}) > 1:
        raise InputError("some of the cluster's GPU nodes have a torch that cannot use CUDA.")
    return max(found, key=lambda hardware: ("bf16", "fp16", "fp32").index(hardware.native))


def _visit(uri: str, marker: str, code: str, use_gpu: bool) -> Hardware:
    store = Store(uri)
    if store.read(marker) is None:
        raise OSError(f"it does not see the store {uri}. Use a shared folder or S3 as --store.")
    store.write(marker, "")
    if code != package_fingerprint():
        raise RuntimeError("it has another version of robustqa-harness than this machine.")
    return detect(use_gpu)
