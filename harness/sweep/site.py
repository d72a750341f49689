"""Where a study's runs would go: this machine, or a Ray cluster."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness.qa.hardware import Hardware, detect
from harness.spec.study import Resources
from harness.store.store import Store
from harness.sweep.resources import Node, check_resources, this_machine


@dataclass(frozen=True)
class Site:
    nodes: list[Node]
    hardware: Hardware
    is_local: bool
    """Ray has yet to be started."""


@contextmanager
def find_site(address: str | None, asked: Resources, store: Store) -> Iterator[Site]:
    """The cluster at `address`, else a Ray that the program has started, else this machine."""
    use_gpus = asked.gpus != 0
    if address is None and not ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
        check_resources(asked, nodes := [this_machine()])
        yield Site(nodes, detect(use_gpus), is_local=True)
        return

    from harness.sweep import cluster  # Ray takes seconds to import.

    with cluster.joined_ray(address):
        check_resources(asked, nodes := cluster.node_resources())
        yield Site(nodes, cluster.inspect_cluster(store, use_gpus), is_local=False)
