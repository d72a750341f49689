"""Training steps on stock libraries. Each function gives a callable that takes the next step."""

import copy
import threading
from queue import Queue

import numpy as np
import torch
import transformers
from torch.nn.functional import cross_entropy, pad

from benchmarks.bench import DEVICE, PRECISION
from harness.methods.discriminators import classifier
from harness.model.batch import Batch


def padded(batch, length=None):
    more = (0, (length or batch.layout.longest) - batch.layout.longest)
    return {
        "input_ids": pad(batch.layout.pad(batch.ids), more),
        "attention_mask": pad(batch.layout.mask.long(), more),
        "start_positions": batch.labels[:, 0],
        "end_positions": batch.labels[:, 1],
    }


def stock_model(config):
    return transformers.AutoModelForQuestionAnswering.from_config(copy.deepcopy(config)).to(DEVICE)


def loop_step(config, batches, tuned=False, compiled=False, adversary=False):
    """The course's loop: fp32, padded to 384, and a second encoder pass for an adversary.

    `tuned` has what `trainer_step` has, for machines without the accelerate package.
    """
    model = stock_model(config).train()
    forward = torch.compile(model) if compiled else model
    judge = classifier(config.hidden_size, config.hidden_size, 2, 3).to(DEVICE)
    weights = [*model.parameters(), *judge.parameters()]
    optimiser = torch.optim.AdamW(weights, lr=3e-5, fused=tuned or None)
    inputs = iter([(padded(b, None if tuned else 384), b.domain) for b in batches])

    def step():
        given, domain = next(inputs)
        optimiser.zero_grad()
        with torch.autocast(DEVICE.type, torch.bfloat16, tuned and PRECISION == "bf16"):
            output = forward(**given, output_hidden_states=adversary)
        loss = output.loss
        if adversary:
            loss = loss - 0.5 * judge(output.hidden_states[-1][:, 0]).log_softmax(-1).mean()
            with torch.no_grad():
                again = model.base_model(given["input_ids"], given["attention_mask"])[0]
            loss = loss + cross_entropy(judge(again[:, 0]), domain)
        loss.backward()
        optimiser.step()

    return step


def tuned_arguments(folder, **more):
    """Trainer at its best: bf16 where it is native, fused AdamW, and nothing logged or saved."""
    return transformers.TrainingArguments(
        output_dir=folder,
        use_cpu=DEVICE.type == "cpu",
        bf16=PRECISION == "bf16",
        optim="adamw_torch_fused",
        max_grad_norm=0,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        remove_unused_columns=False,
        **more,
    )


def trainer_step(config, batches, folder, compiled=False):
    """transformers' Trainer, with SDPA and dynamic padding. Its thread waits between steps."""
    go, done = Queue(), Queue()

    class Pause(transformers.TrainerCallback):
        def on_step_begin(self, *_, **__):
            go.get()

        def on_step_end(self, *_, **__):
            done.put(None)

    options = {"per_device_train_batch_size": 1, "train_sampling_strategy": "sequential"}
    trainer = transformers.Trainer(
        torch.compile(stock_model(config)) if compiled else stock_model(config),
        tuned_arguments(folder, **options),
        # Each item is a whole batch, padded beforehand.
        data_collator=lambda items: items[0],
        train_dataset=[{n: t.cpu() for n, t in padded(batch).items()} for batch in batches],
        callbacks=[Pause()],
    )

    def train():
        try:
            trainer.train()
        except Exception as error:
            done.put(error)

    def step():
        go.put(None)
        if error := done.get():
            raise error

    threading.Thread(target=train, daemon=True).start()
    return step


def grouped_by_length(windows, count):
    """Batches from all through the windows' order by length. This changes the sampling."""
    ranked = np.argsort(windows.lengths)
    starts = ((np.arange(count) + 0.5) / count * (len(ranked) - 16)).astype(int)
    return [Batch(windows[ranked[start : start + 16]], DEVICE) for start in starts]
