"""The probe stage: what a trained encoder's frozen h says about domain and question type."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor

from harness.methods.discriminators import discriminators_of
from harness.model.batch import Batch
from harness.model.model import evaluating
from harness.model.streams import stream
from harness.model.windows import Windows
from harness.stages.code import Code, model_code
from harness.stages.context import RunContext, indices
from harness.stages.cost import Prices, Work
from harness.stages.question_types import TypesStage
from harness.stages.stage import KeyOf, RunStage
from harness.stages.train import TrainStage
from harness.stages.weights import load_into, stored_weights
from harness.store import roles
from harness.store.metadata import ProbeMetadata, ProbeScore
from harness.training.classifiers import probe_accuracy, read_all, read_cls

PROBED_QUESTIONS = 1000


@dataclass(frozen=True, eq=False)
class ProbeStage(RunStage[ProbeMetadata]):
    """Fresh probes learn on a draw of `id_train`, and are tested on one of `id_val`."""

    train: TrainStage
    types: dict[str, TypesStage]
    kind = "probe"
    role = roles.PROBE

    def parameters(self) -> dict[str, object]:
        inputs = self.run.inputs
        return {
            "model": [inputs.encoder, self.train],
            "data": [inputs.split("id_train"), inputs.split("id_val")],
            "types": [self.types.get("id_train"), self.types.get("id_val")],
            "trained as": KeyOf(self.train),
        }

    def code(self) -> Code:
        return model_code("training/classifiers.py")

    def is_possible(self, context: RunContext) -> bool:
        return context.has_model

    def work(self, context: RunContext) -> Work:
        windows = context.windows("id_val")
        return Prices.of(self.run).forward(windows, 2 * min(PROBED_QUESTIONS / len(windows), 1))

    def compute(self, context: RunContext, folder: Path) -> ProbeMetadata:
        model = context.trained_model()
        method = context.attached or context.build_method(model, context.training_windows)
        load_into(method, stored_weights(context.store, context.stages[roles.TRAIN], "method"))
        d_qt, known = discriminators_of(method).get("type"), method.setup.windows.tokens

        def read(batch: Batch, layers: list[Tensor]) -> Tensor:
            logits = [d_qt.net(d_qt.read(batch, layers).float())] if d_qt else []
            return torch.cat([read_cls(batch, layers).float(), *logits], dim=1)

        def sample(split: str) -> tuple[Windows, Tensor, dict[str, list[str | None]]]:
            windows, types = _draw(context.in_trained_domains(split)), context.type_names(split)
            with evaluating(method):
                states = read_all(model, windows, read, context.callback.tick)
            labels: dict[str, list[str | None]] = {
                "domain": [windows.tokens.domains[index] for index in windows.domain],
                "type": [types[question] for question in windows.question],
            }
            return windows, states, labels

        _, fit_states, fit_names = sample("id_train")
        windows, states, names = sample("id_val")
        width, probes = model.encoder.width, {}
        for target, classes in {"domain": known.domains, "type": known.types}.items():
            labels = indices(names[target], classes)
            if seen := np.flatnonzero(labels >= 0).tolist():
                fit = fit_states[:, :width], indices(fit_names[target], classes)
                found = probe_accuracy(fit, (states[seen, :width], labels[seen]), self.run.seed)
                probes[target] = ProbeScore(**found)
        if d_qt:
            confidence, guess = states[:, width:].softmax(dim=1).max(dim=1)
            guesses = {
                "domain": names["domain"],
                "id": context.corpus("id_val").questions.table["id"].take(windows.question),
                "type": pa.array(names["type"], pa.string()),
                "guess": pa.array(known.types).take(guess.numpy()),
                "confidence": confidence.double().numpy(),
            }
            pq.write_table(pa.table(guesses).drop_null(), folder / "guesses.parquet")
        return ProbeMetadata(probes=probes)


def _draw(windows: Windows) -> Windows:
    """The first windows of some questions, the same ones for every run."""
    first = np.flatnonzero(windows.first == 0)
    return windows[np.sort(stream(0, "probe questions").permutation(first)[:PROBED_QUESTIONS])]
