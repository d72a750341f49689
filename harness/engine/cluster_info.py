"""Where a study's runs go: this machine or a Ray cluster, and the executor for that."""

import math
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from harness.engine.executor import Executor, LocalExecutor
from harness.engine.gpu_survey import survey
from harness.engine.private_ray import PrivateRay, private_ray
from harness.engine.resources import (
    Node,
    Share,
    check_resources,
    choose_share,
    host_memory,
    this_machine,
)
from harness.engine.scheduler import Scheduler
from harness.model.hardware import Hardware, detect
from harness.stages.cost import flop_rate
from harness.store.ledger import Ledger
from harness.store.store import Store
from harness.study.design import Resources
from harness.study.load import Study

_MOST_PRELOADED = 16


@dataclass(frozen=True)
class ClusterInfo:
    nodes: list[Node]
    hardware: Hardware
    is_local: bool
    """Ray has yet to be started."""

    @property
    def units(self) -> int:
        """The GPUs, or else the cores."""
        unit = "GPU" if self.hardware.device == "cuda" else "CPU"
        return int(sum(node.get(unit, 0) for node in self.nodes))

    def __str__(self) -> str:
        kind = "" if self.hardware.device == "cuda" else " (CPU cores)"
        return f"{self.units} × {self.hardware.name}{kind}"

    def in_use(self, scheduler: Scheduler) -> tuple[int, float]:
        """Roughly a study's trials at once, and the GPUs or cores that they keep busy."""
        asked, on_gpus = scheduler.study.design.resources, self.hardware.device == "cuda"
        footprint = 0.1 if on_gpus and asked.gpus is None else None
        memory = max(host_memory(spec) for specs in scheduler.specs.values() for spec in specs)
        share = choose_share(asked, self.nodes, scheduler.study.runs, footprint, memory)
        trials = min(share.slots(self.nodes), asked.parallel or math.inf, scheduler.study.runs)
        # A further thread does about half of what a process would.
        return int(trials), min(trials, self.units) * (1 if on_gpus else (1 + share.cpus) / 2)

    def start_ray(self, study: Study) -> AbstractContextManager[PrivateRay]:
        """With no more workers than the study can keep busy."""
        asked = study.design.resources
        fit = Share(asked.cpus or 1, 0).slots(self.nodes)
        workers = min(fit, study.runs, asked.parallel or fit)
        preload = self.hardware.device == "cpu" and workers <= _MOST_PRELOADED
        return private_ray(workers, int(self.nodes[0]["GPU"]), preload)

    def flop_rate(self, precision: str) -> float:
        """Of one GPU or core, as measured now."""
        if self.is_local:
            return flop_rate(self.hardware.device, precision)
        from harness.engine import ray_cluster

        on_gpu = self.hardware.device == "cuda"
        return ray_cluster.on_a_node(on_gpu, flop_rate, self.hardware.device, precision)


@contextmanager
def find_cluster(
    address: str | None, asked: Resources, store: Store, local: bool = False
) -> Iterator[ClusterInfo]:
    """The cluster at `address`, else a Ray that the program has started, else this machine."""
    use_gpus = asked.gpus != 0
    if local or (
        address is None and not ("ray" in sys.modules and sys.modules["ray"].is_initialized())
    ):
        hardware = detect(use_gpus)
        check_resources(asked, nodes := [this_machine()])
        yield ClusterInfo(nodes, hardware, is_local=True)
        return

    from harness.engine import ray_cluster  # Ray takes seconds to import.

    with ray_cluster.joined_ray(address):
        check_resources(asked, nodes := ray_cluster.node_resources())
        yield ClusterInfo(nodes, ray_cluster.inspect_cluster(store, use_gpus), is_local=False)


@contextmanager
def start_executor(
    scheduler: Scheduler,
    ledger: Ledger,
    cluster: ClusterInfo,
    local: bool,
    private: PrivateRay | None,
) -> Iterator[Executor]:
    """`private` is a Ray that has been started ahead, if one has."""
    specs = [spec for specs in scheduler.specs.values() for spec in specs]
    asked, runs = scheduler.study.design.resources, scheduler.study.runs
    on_gpus, memory = cluster.hardware.device == "cuda", max(map(host_memory, specs))
    if local:
        if on_gpus:
            survey(scheduler, specs, False, lambda function, *given: function(*given))
        share = choose_share(asked, cluster.nodes, runs, 1.0 if on_gpus else None, memory)
        yield LocalExecutor(scheduler, ledger, share)
        return

    with ExitStack() as scope:
        if cluster.is_local and not private:
            private = scope.enter_context(cluster.start_ray(scheduler.study))
        from harness.engine import ray_cluster, ray_executor

        if private:
            scope.enter_context(ray_cluster.connected(private))
        footprint = None
        if on_gpus:
            footprint = survey(
                scheduler, specs, asked.gpus is None, partial(ray_cluster.on_a_node, True)
            )
        share = choose_share(asked, cluster.nodes, runs, footprint, memory)
        yield ray_executor.RayExecutor(scheduler, ledger, share, cluster.nodes if private else None)
