"""Check both CUDA paths against the stock fp32 model, and time them beside stock stacks.

    python -m benchmarks.gpu

It needs only torch and transformers, and downloads nothing: weights and windows are random. It
exits with 1 if a check fails. Without a GPU it runs the CPU path, which tests only this script.
"""

import copy
import multiprocessing
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor

import torch
import transformers

from benchmarks import bench, peers
from benchmarks.bench import DEVICE, PRECISION
from harness.model.encoder import Encoder

ON_GPU = DEVICE.type == "cuda"
PATHS = {"default": False} | ({"compile: true": True} if ON_GPU and PRECISION == "bf16" else {})
ROUNDS = 3


def gradient_error(config, batches, compiled):
    """The worst relative error of a parameter's gradient, in training mode without dropout."""
    config = copy.deepcopy(config)
    config.update({name: 0.0 for name, value in config.to_dict().items() if "dropout" in name})
    stock = transformers.AutoModel.from_config(config).to(DEVICE).train()
    ours = Encoder(copy.deepcopy(stock), PRECISION, compiled).train()
    errors = []
    for batch in batches:  # Several, so that graphs are recorded and replayed.
        given = peers.padded(batch)
        segments = [batch.layout.pad(batch.segments)] * (config.model_type == "bert")
        plain = batch.layout.unpad(stock(given["input_ids"], given["attention_mask"], *segments)[0])
        direction = torch.randn_like(plain)
        for model, states in ((stock, plain), (ours, ours(batch)[-1])):
            model.zero_grad()
            (states * direction).sum().backward()
        for (name, a), b in zip(stock.named_parameters(), ours.parameters(), strict=True):
            # Softmax cancels the keys' bias, whose gradient is thus rounding error alone.
            if a.grad is not None and not name.endswith(("k_lin.bias", "key.bias")):
                errors.append(((b.grad - a.grad).norm() / a.grad.norm()).item())
    return torch.tensor(errors).max().item()


def dropout_noise(config, batch, compiled):
    """How far two passes with attention dropout alone lie apart, beside the stock model's two."""
    config = copy.deepcopy(config)
    config.update({"dropout": 0.0, "hidden_dropout_prob": 0.0})
    stock = transformers.AutoModel.from_config(config).to(DEVICE).train()
    ours, given = Encoder(copy.deepcopy(stock), PRECISION, compiled), peers.padded(batch)

    def noise(states):
        return (states().detach().clone() - states().detach()).norm().item()

    return noise(lambda: ours(batch)[-1]) / noise(
        lambda: batch.layout.unpad(stock(given["input_ids"], given["attention_mask"])[0])
    )


def never_waits(step):
    """Raises if a step makes the host wait for the GPU."""
    bench.timed(step, 5)
    torch.cuda.set_sync_debug_mode("error")
    try:
        step()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def check(config, windows, compiled):
    batches = bench.batches_of(windows, 2)
    error = gradient_error(config, batches * 3, compiled)
    ratio = dropout_noise(config, batches[0], compiled)
    print(f"  worst gradient error {error:.1e}; attention dropout's noise {ratio:.2f}× stock")
    assert error < (0.1 if PRECISION == "bf16" else 1e-2)
    assert 0.8 < ratio < 1.3
    for method in ("baseline", "friendly-kl", "maml-linear") if ON_GPU else ():
        never_waits(bench.our_step(config, windows, method, compiled))


def steps_of(name, config, steps):
    windows = bench.training_windows(bench.random_tokens())
    if name in PATHS:
        return bench.our_step(config, windows, compiled=PATHS[name])
    batches = bench.batches_of(windows, steps * (ROUNDS + 1))
    return peers.loop_step(config, batches, name != "course", compiled=name == "tuned, compiled")


def one_of_many(name, model, steps, barrier):
    torch.set_num_threads(1)
    step = steps_of(name, bench.CONFIGS[model], steps)
    bench.timed(step, steps)
    barrier.wait(timeout=600)
    return 16 / bench.timed(step, steps * ROUNDS)


def shared(name, trials, given):
    """Windows a second, summed over processes that share the device."""
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(trials, context) as pool:
        task = name, given.model, given.steps, manager.Barrier(trials)
        return sum(
            work.result() for work in [pool.submit(one_of_many, *task) for _ in range(trials)]
        )


def main(given):
    torch.set_num_threads(1)
    config, windows = bench.CONFIGS[given.model], bench.training_windows(bench.random_tokens())
    print(f"{bench.HARDWARE.name}, {PRECISION}, torch {torch.__version__}")
    sound = []
    for name, compiled in PATHS.items():
        print(f"checking {name}", flush=True)
        try:
            check(config, windows, compiled)
            sound.append(name)
        except Exception:
            traceback.print_exc()
    names = [*sound, "tuned", *["tuned, compiled"] * ON_GPU, "course"]
    stacks = {name: steps_of(name, config, given.steps) for name in names}
    seconds = bench.in_turn(stacks, ROUNDS, warmup=1, times=given.steps)
    bench.show(seconds | {"limit": bench.limit(config, bench.batches_of(windows, given.steps))})
    for name in (*sound, "tuned"):
        for trials in given.trials:
            print(f"{name}, {trials} at once: {shared(name, trials, given):,.0f} windows a second")
    return len(sound) < len(PATHS)


if __name__ == "__main__":
    parser = bench.arguments(__doc__)
    parser.add_argument("--model", choices=bench.CONFIGS, default="distilbert")
    parser.add_argument("--steps", type=int, default=60, help="in each turn")
    parser.add_argument("--trials", type=int, nargs="*", default=[4], help="sharing the GPU")
    sys.exit(main(parser.parse_args()))
