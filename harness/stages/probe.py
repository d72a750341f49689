"""The probe stage: what a trained encoder's frozen h says about domain and question type."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from harness.methods.discriminators import discriminators_of
from harness.model.batch import Batch
from harness.model.model import evaluating
from harness.model.streams import stream
from harness.model.windows import Windows
from harness.stages.chain import Stage
from harness.stages.context import RunContext, indices, load_into, load_weights, weights_under
from harness.stages.train import build_method
from harness.store.records import Record
from harness.training.classifiers import probe_accuracy, read_all, read_cls

PROBED_QUESTIONS = 1000


def probe_stage(context: RunContext, trained: Record, types: dict[str, Record]) -> Stage:
    """Fresh probes learn on a draw of `id_train`, and are tested on one of `id_val`."""
    job = context.job

    def compute(stage: Stage, folder: Path) -> dict[str, Any]:
        model = context.model(trained)
        method = build_method(context, model, types, context.training_windows)
        method.to(job.device)
        load_into(method, weights_under("method", load_weights(context.store, trained)))
        d_qt = discriminators_of(method).get("type")
        known = method.setup.windows.tokens

        def read(batch: Batch, layers: list[torch.Tensor]) -> torch.Tensor:
            logits = [d_qt.net(d_qt.read(batch, layers).float())] if d_qt else []
            return torch.cat([read_cls(batch, layers).float(), *logits], dim=1)

        def sample(split: str) -> tuple[Windows, torch.Tensor, dict[str, list[Any]]]:
            windows = _draw(context.in_trained_domains(split))
            with evaluating(method):
                states = read_all(model, windows, read, context.watch.tick)
            names = context.type_names(split, types.get(split))
            domains = [windows.tokens.domains[index] for index in windows.domain]
            return (
                windows,
                states,
                {"domain": domains, "type": [names[q] for q in windows.question]},
            )

        _, fit_states, fit_names = sample("id_train")
        windows, states, names = sample("id_val")
        width, probes = model.encoder.width, {}
        for target, classes in {"domain": list(known.domains), "type": list(known.types)}.items():
            labels = indices(names[target], classes)
            if seen := np.flatnonzero(labels >= 0).tolist():
                fit = fit_states[:, :width], indices(fit_names[target], classes)
                probes[target] = probe_accuracy(fit, (states[seen, :width], labels[seen]), job.seed)

        ids = context.corpus("id_val").questions.table["id"].take(windows.question)
        guesses = pa.table({"domain": names["domain"], "id": ids})
        guesses = guesses.append_column("type", pa.array(names["type"], pa.string()))
        if d_qt:
            confidence, guess = states[:, width:].softmax(dim=1).max(dim=1)
            guesses = guesses.append_column("guess", pa.array(known.types).take(guess.numpy()))
            guesses = guesses.append_column("confidence", pa.array(confidence.double().numpy()))
            pq.write_table(guesses.drop_null(), folder / "guesses.parquet")
        return {"probes": probes}

    inputs = {
        "model": [job.inputs.encoder, trained],
        "data": [job.inputs.split("id_train"), job.inputs.split("id_val")],
        "types": [types.get("id_train"), types.get("id_val")],
        "trained as": trained.key,
    }
    return Stage("probe", inputs, (__name__,), compute)


def _draw(windows: Windows) -> Windows:
    """The first windows of some questions, the same ones for every run."""
    first = np.flatnonzero(windows.first == 0)
    return windows[np.sort(stream(0, "probe questions").permutation(first)[:PROBED_QUESTIONS])]
