"""`harness doctor`: what this machine is, whether the fast path is right on it, and how fast."""

import subprocess
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import torch
import transformers

from harness.doctor import checks, peers
from harness.doctor.timing import in_turn, sharing
from harness.doctor.workload import ENCODERS, TINY, Workload, encoder_config
from harness.methods.registry import methods
from harness.model.decoding import predict_spans
from harness.model.hardware import GRAPHS, PLAIN, Hardware, Kernels, detect
from harness.model.pretrained import quiet_transformers
from harness.settings import Precision, Train

_TRIALS = 3
_say = partial(print, flush=True)


def examine(precision: Precision = "auto") -> bool:
    """Prints as it goes. True if every check passed."""
    hardware, threads = detect(), torch.get_num_threads()
    on_gpu = hardware.device == "cuda"
    tiny = encoder_config("bert", intermediate_size=512, **TINY)
    config = encoder_config("distilbert") if on_gpu else tiny
    work = Workload(config, torch.device(hardware.device), hardware.precision(precision))
    _say(f"Device: {_describe(hardware)}\nPrecision: {work.precision}")
    _say(f"Libraries: torch {torch.__version__}, transformers {transformers.__version__}")
    torch.set_num_threads(1)
    try:
        with quiet_transformers():
            offered = hardware.kernels(work.precision)
            sound = [kernels for kernels in offered if _check_kernels(work, kernels)]
            work = replace(work, kernels=next(iter(sound), PLAIN))
            passed = _check_the_rest(work) and len(sound) == len(offered)
            if sound:
                _time(work, sound, "DistilBERT" if on_gpu else "BERT-tiny on one core")
    finally:
        torch.set_num_threads(threads)
    _say("\nEvery check passed." if passed else "\nSome checks FAILED.")
    return passed


def _describe(hardware: Hardware) -> str:
    if hardware.device == "cpu":
        return f"{hardware.name} (no GPU)"
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader", "--id=0"]
    try:
        driver = subprocess.run(query, capture_output=True, text=True).stdout.strip()
    except OSError:
        driver = "unknown"
    memory = torch.cuda.get_device_properties(0).total_memory / 2**30
    return f"{hardware.name}, {memory:.0f} GiB, driver {driver}, CUDA {torch.version.cuda}"


def _show(title: str, found: Iterable[checks.Check]) -> bool:
    _say(f"\n{title}")
    passed = True
    for check in found:
        _say(f"  {'ok' if check.passed else 'FAILED':6} {check.name}: {check.found}")
        passed &= check.passed
    return passed


def _check_kernels(work: Workload, kernels: Kernels) -> bool:
    small = replace(work, config=checks.small(work.config), kernels=kernels)
    return _show(f"Beside the stock fp32 model: {kernels}", checks.check_kernels(small))


def _check_the_rest(work: Workload) -> bool:
    small, on_gpu = replace(work, config=checks.small(work.config)), work.device.type == "cuda"
    others = (checks.check_method(small, name) for name in methods() if name != "baseline")
    passed = _show(f"The other methods: {work.kernels}", others)
    if on_gpu and work.precision != "fp16":  # Loss scaling waits once a step.
        passed &= _show("The host", [checks.check_no_waiting(small)])

    def check_encoder(name: str) -> checks.Check:
        config = checks.small(encoder_config(name, **{} if on_gpu else TINY))
        if not on_gpu:
            config.update({"vocab_size": 1000, "intermediate_size": 256, "pad_token_id": 1})
        found = checks.check_method(replace(small, config=config, kernels=kernels), "baseline")
        return replace(found, name=name)

    # Compiling each of them would take minutes.
    kernels = GRAPHS if work.kernels.graphs else work.kernels
    return _show(f"Other encoders: {kernels}", map(check_encoder, ENCODERS)) and passed


def _time(work: Workload, sound: list[Kernels], model: str) -> None:
    on_gpu, size = work.device.type == "cuda", Train.batch_size
    steps, count = (60, 2000) if on_gpu else (3, 128)
    batches = work.batches(steps)
    trainers = {str(kernels): replace(work, kernels=kernels).trainer() for kernels in sound}
    stacks = {name: trainer.step for name, trainer in trainers.items()}
    stock = {
        "stock, tuned": peers.stock_step(work, batches),
        "stock, fp32 and fully padded": peers.stock_step(work, batches, tuned=False),
    }
    seconds = in_turn(stacks | stock, rounds=2, warmup=2, times=steps)
    _table(f"Training {model}, in batches of {size}", seconds, size)

    windows, trained = work.windows[:count], trainers[str(work.kernels)].model
    scoring = {
        str(work.kernels): lambda: predict_spans(trained, windows),
        "stock, tuned": peers.stock_scoring(work, count),
    }
    _table("Scoring", in_turn(scoring, rounds=2, warmup=1), count)
    if on_gpu:
        del trainers, stacks, stock, scoring
        torch.cuda.empty_cache()
        shared = dict(
            zip((str(work.kernels), "stock, tuned"), sharing(work, _TRIALS, 3 * steps), strict=True)
        )
        _table(f"Training, {_TRIALS} trials on the GPU at once", shared, size)


def _table(title: str, seconds: dict[str, float], windows: int) -> None:
    _say(f"\n{title}: windows a second, and that as a multiple of the tuned stock loop's")
    for name, taken in seconds.items():
        _say(f"  {name:46} {windows / taken:8,.0f} {seconds['stock, tuned'] / taken:6.2f}×")
