"""Where a study's runs would go: this machine, or a Ray cluster."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness.engine.resources import Node, check_resources, this_machine
from harness.model.hardware import Hardware, detect
from harness.store.store import Store
from harness.study.design import Resources


@dataclass(frozen=True)
class ClusterInfo:
    nodes: list[Node]
    hardware: Hardware
    is_local: bool
    """Ray has yet to be started."""


@contextmanager
def find_cluster(address: str | None, asked: Resources, store: Store) -> Iterator[ClusterInfo]:
    """The cluster at `address`, else a Ray that the program has started, else this machine."""
    use_gpus = asked.gpus != 0
    if address is None and not ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
        check_resources(asked, nodes := [this_machine()])
        yield ClusterInfo(nodes, detect(use_gpus), is_local=True)
        return

    from harness.engine import ray_cluster  # Ray takes seconds to import.

    with ray_cluster.joined_ray(address):
        check_resources(asked, nodes := ray_cluster.node_resources())
        yield ClusterInfo(nodes, ray_cluster.inspect_cluster(store, use_gpus), is_local=False)
