"""A training step by transformers' Trainer. `harness.doctor.peers` has the plain loops."""

import threading
from queue import Queue

import numpy as np
import transformers

from harness.doctor.peers import padded, stock_model
from harness.model.batch import Batch
from harness.model.hardware import detect


def tuned_arguments(folder, **more):
    """Trainer at its best: bf16 where it is native, fused AdamW, and nothing logged or saved."""
    hardware = detect()
    return transformers.TrainingArguments(
        output_dir=folder,
        use_cpu=hardware.device == "cpu",
        bf16=hardware.native == "bf16",
        fp16=hardware.native == "fp16",
        optim="adamw_torch_fused",
        max_grad_norm=0,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        remove_unused_columns=False,
        **more,
    )


def trainer_step(work, batches, folder, compiled=False):
    """transformers' Trainer, with SDPA and dynamic padding. Its thread waits between steps."""
    go, done = Queue(), Queue()

    class Pause(transformers.TrainerCallback):
        def on_step_begin(self, *_, **__):
            go.get()

        def on_step_end(self, *_, **__):
            done.put(None)

    options = {"per_device_train_batch_size": 1, "train_sampling_strategy": "sequential"}
    trainer = transformers.Trainer(
        stock_model(work),
        tuned_arguments(folder, torch_compile=compiled, **options),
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


def grouped_by_length(work, count):
    """Batches from all through the windows' order by length. This changes the sampling."""
    ranked = np.argsort(work.windows.lengths)
    starts = ((np.arange(count) + 0.5) / count * (len(ranked) - 16)).astype(int)
    return [Batch(work.windows[ranked[start : start + 16]], work.device) for start in starts]
