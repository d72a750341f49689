"""How much of the machines each trial gets."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from harness.errors import InputError
from harness.stages.run_spec import RunSpec
from harness.study.design import Resources

Node = dict[str, float]
"""A machine's `CPU` and `GPU` counts, and its `memory` in bytes."""

_CGROUP = Path("/sys/fs/cgroup")
_MOST_TRIALS_A_GPU = 3


@dataclass(frozen=True)
class Share:
    cpus: int
    gpus: float

    def slots(self, nodes: list[Node]) -> int:
        """How many trials of this size the machines hold at once."""
        slots = 0
        for node in nodes:
            by_gpu = node.get("GPU", 0) * math.floor(1 / self.gpus) if self.gpus else math.inf
            slots += int(min(node.get("CPU", 0) // self.cpus, by_gpu))
        return slots


def this_machine() -> Node:
    """What this process may use, which under SLURM or `taskset` is less than the machine has."""
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count()
    machine = {"CPU": cores or 1, "memory": psutil.virtual_memory().total}
    # A container's limits. Each file says `max` if there is none.
    with suppress(OSError, ValueError):
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        machine["CPU"] = min(machine["CPU"], max(quota // period, 1))
    with suppress(OSError, ValueError):
        machine["memory"] = min(machine["memory"], int((_CGROUP / "memory.max").read_text()))
    return {"GPU": torch.cuda.device_count(), **machine}


def check_resources(asked: Resources, nodes: list[Node]) -> None:
    if asked.gpus and not any(node.get("GPU") for node in nodes):
        raise InputError(f"resources.gpus is {asked.gpus:g}, but there is no GPU.")
    if not Share(asked.cpus or 1, asked.gpus or 0).slots(nodes):
        raise InputError(f"resources.cpus is {asked.cpus}, but no machine has that many cores.")


def choose_share(
    asked: Resources, nodes: list[Node], runs: int, footprint: float | None, memory: float = 1
) -> Share:
    """`footprint` is the part of a GPU's memory that a trial needs, or None without GPUs.
    `memory` is the bytes that it needs of the host.

    `runs` counts the whole study, not what is left of it: a resumed study must get the same
    threads, since their number changes the last bits of a result.
    """
    at_once, gpus = min(runs, asked.parallel or runs), asked.gpus or 0.0
    if footprint is not None:
        with_gpus = [node for node in nodes if node.get("GPU")]
        fit = math.floor(0.9 / footprint)
        hosted = [
            min(n["CPU"] // (asked.cpus or 1), n.get("memory", 1e18) // memory) for n in with_gpus
        ]
        fed = min(
            int(trials // node["GPU"]) for trials, node in zip(hosted, with_gpus, strict=True)
        )
        needed = math.ceil(at_once / sum(node["GPU"] for node in with_gpus))
        # Ray counts in ten-thousandths.
        gpus = math.floor(1e4 / max(min(fit, fed, needed, _MOST_TRIALS_A_GPU), 1)) / 1e4
    if asked.cpus or gpus:
        return Share(asked.cpus or 1, gpus)
    # One process a core does the most work. Cores become threads only if they would stand idle,
    # for want of runs or of memory.
    sizes = range(min(int(node["CPU"]) for node in nodes), 0, -1)
    idle = next((n for n in sizes if Share(n, 0).slots(nodes) >= at_once), 1)
    crowded = max(math.ceil(n["CPU"] * memory / n.get("memory", math.inf)) for n in nodes)
    return Share(min(max(idle, crowded), sizes[0]), 0)


def host_memory(spec: RunSpec) -> float:
    """Roughly the bytes that a run takes of the host: its libraries, weights and activations."""
    model, settings = spec.inputs.encoder.metadata, spec.settings
    if spec.device == "cuda":  # Copies of the weights pass through it, in checkpoints too.
        return 2.5e9 + 16 * model.parameters
    length = settings.windows.length
    per_token = model.layers * (80 * model.width + 12 * model.heads * length)
    weights = (28 if settings.train.average else 24) * model.parameters
    return float(1e9 + weights + settings.train.batch_size * length * per_token)


def larger_share(gpus: float) -> float | None:
    """The next share to try after running out of memory. None if it had the whole GPU."""
    return 1 / max(math.floor(1 / gpus) // 2, 1) if 0 < gpus < 1 else None
