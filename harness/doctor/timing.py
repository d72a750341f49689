"""Timing stacks side by side."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from threading import Barrier

import torch

from harness.doctor.peers import stock_step
from harness.doctor.workload import Workload

_LONGEST_START_SECONDS = 300


def timed(work: Callable[[], object], times: int = 1) -> float:
    began = time.perf_counter()
    for _ in range(times):
        work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return (time.perf_counter() - began) / times


def in_turn(
    stacks: Mapping[str, Callable[[], object]], rounds: int, warmup: int = 0, times: int = 1
) -> dict[str, float]:
    """Each stack's mean seconds. They take turns, so a change in the machine meets them all."""
    found = [[timed(work, times) for work in stacks.values()] for _ in range(warmup + rounds)]
    columns = zip(*found[warmup:], strict=True)
    return dict(zip(stacks, map(statistics.fmean, columns), strict=True))


def sharing(work: Workload, trials: int, steps: int) -> tuple[float, float]:
    """Seconds a step, ours and the tuned stock loop's, over processes that share the device."""
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(trials, context) as pool:
        barrier = manager.Barrier(trials, timeout=_LONGEST_START_SECONDS)
        started = [pool.submit(_one_of_many, work, steps, barrier) for _ in range(trials)]
        ours, stock = zip(*(trial.result() for trial in started), strict=True)
    return max(ours) / trials, max(stock) / trials


def _one_of_many(work: Workload, steps: int, barrier: Barrier) -> list[float]:
    torch.set_num_threads(1)
    seconds = []
    try:
        for step in (work.trainer().step, stock_step(work, work.batches(steps))):
            timed(step, steps)
            barrier.wait()
            seconds.append(timed(step, steps))
            barrier.wait()
    except Exception:
        barrier.abort()
        raise
    return seconds
