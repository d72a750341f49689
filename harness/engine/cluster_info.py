"""Where a study's runs go: this machine or a Ray cluster, and the executor for that."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from harness.engine.executor import Executor, LocalExecutor
from harness.engine.resources import Node, check_resources, choose_share, cpu_memory, this_machine
from harness.engine.scheduler import Scheduler
from harness.model.hardware import Hardware, detect
from harness.store.ledger import Ledger
from harness.store.store import Store
from harness.study.design import Resources


@dataclass(frozen=True)
class ClusterInfo:
    nodes: list[Node]
    hardware: Hardware
    is_local: bool
    """Ray has yet to be started."""


@contextmanager
def find_cluster(
    address: str | None, asked: Resources, store: Store, local: bool = False
) -> Iterator[ClusterInfo]:
    """The cluster at `address`, else a Ray that the program has started, else this machine."""
    use_gpus = asked.gpus != 0
    if local or (
        address is None and not ("ray" in sys.modules and sys.modules["ray"].is_initialized())
    ):
        check_resources(asked, nodes := [this_machine()])
        yield ClusterInfo(nodes, detect(use_gpus), is_local=True)
        return

    from harness.engine import ray_cluster  # Ray takes seconds to import.

    with ray_cluster.joined_ray(address):
        check_resources(asked, nodes := ray_cluster.node_resources())
        yield ClusterInfo(nodes, ray_cluster.inspect_cluster(store, use_gpus), is_local=False)


@contextmanager
def start_executor(
    scheduler: Scheduler, ledger: Ledger, cluster: ClusterInfo, local: bool
) -> Iterator[Executor]:
    specs = [spec for specs in scheduler.specs.values() for spec in specs]
    asked, runs = scheduler.study.design.resources, scheduler.study.runs
    on_gpus, memory = cluster.hardware.device == "cuda", max(map(cpu_memory, specs))
    if local:
        share = choose_share(asked, cluster.nodes, runs, 1.0 if on_gpus else None, memory)
        yield LocalExecutor(scheduler, ledger, share)
        return

    from harness.engine import ray_cluster, ray_executor

    with ray_cluster.local_ray(cluster.nodes[0]) if cluster.is_local else nullcontext():
        measures = on_gpus and asked.gpus is None
        footprint = ray_cluster.footprint(specs, scheduler.cache.store) if measures else None
        share = choose_share(asked, cluster.nodes, runs, footprint, memory)
        yield ray_executor.RayExecutor(scheduler, ledger, share)
