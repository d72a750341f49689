"""Joining a Ray: our own on this machine, or a cluster."""

import logging
import os
import socket
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import ray
from ray._private import ray_constants, state
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.exceptions import RayError
from ray.tune.execution import class_cache
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from harness.engine.private_ray import QUIET, PrivateRay, restore_home
from harness.engine.resources import Node
from harness.errors import InputError, last_line
from harness.model.hardware import Hardware, detect
from harness.stages.code import package_fingerprint
from harness.store.store import Store

T = TypeVar("T")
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
def kept_local(variables: Mapping[str, str]) -> Iterator[None]:
    """Makes a `local_environment` hold for this process, which has imported Ray without it."""
    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    AuthenticationTokenLoader.instance().reset_cache()  # Ray would keep an earlier start's token.
    try:
        with environment(variables), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


@contextmanager
def connected(private: PrivateRay) -> Iterator[None]:
    # An actor that is given variables needs a new process. These workers have inherited them all.
    given = class_cache.DEFAULT_ENV_VARS, class_cache.ENV_VARS_TO_PROPAGATE
    class_cache.DEFAULT_ENV_VARS, class_cache.ENV_VARS_TO_PROPAGATE = {}, set()
    try:
        with kept_local(private.environment):
            ray.init(address=private.address(), **_OPTIONS)
        yield
    finally:
        class_cache.DEFAULT_ENV_VARS, class_cache.ENV_VARS_TO_PROPAGATE = given
        ray.shutdown()
        AuthenticationTokenLoader.instance().reset_cache()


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
        with environment(QUIET), warnings.catch_warnings(action="ignore"):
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
