"""Hugging Face models, run on batches that have no padding."""

import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from harness.model.attention import without_cudnn
from harness.model.batch import Batch, upload
from harness.model.dropout import Dropout
from harness.model.families import further_inputs, new_neck, set_dropout, span_layer, stack_of
from harness.model.hardware import CPU, DTYPES, PLAIN, Kernels
from harness.model.layers import Stack
from harness.model.streams import seeded
from harness.model.structure import Structure

if TYPE_CHECKING:
    from transformers import PreTrainedModel


def first_position(model: Any) -> int:
    """0, but RoBERTa counts its positions from just after its padding index."""
    return int(getattr(getattr(model.base_model, "embeddings", None), "padding_idx", -1) + 1)


def longest_input(model: Any) -> int:
    """The most tokens that a transformers model takes."""
    positions = getattr(model.config, "max_position_embeddings", -1)
    return int(positions - first_position(model)) if positions > 0 else 1 << 30


def vocabulary_size(model: "PreTrainedModel") -> int:
    return int(model.config.vocab_size)


def separate_layers(model: Any) -> list[nn.Module]:
    """A transformers model's layers. Empty if they share their weights, as ALBERT's do."""
    stacks = (module for module in model.modules() if isinstance(module, nn.ModuleList))
    return next((list(s) for s in stacks if len(s) == model.config.num_hidden_layers), [])


class LayerNorm(nn.LayerNorm):
    """On a CPU, torch's sums its weights' gradients in its input's precision: bf16 ruins them."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.float() if input.element_size() == 2 else input)


class Unpadded(nn.Module):
    """Runs a transformers model on a `Batch`, and gives its outputs as one row a token.

    A model that has no `stack` runs its own forward pass, padded to the batch's longest window.
    """

    def __init__(self, model: Any, precision: str = "fp32", kernels: Kernels = PLAIN) -> None:
        super().__init__()
        self.model, self.precision, self.kernels = model, precision, kernels
        takes_segments = "token_type_ids" in inspect.signature(model.forward).parameters
        self.has_segments = takes_segments and getattr(model.config, "type_vocab_size", 2) > 1
        for parent in list(model.modules()):
            for name, child in parent.named_children():
                if type(child) is nn.Dropout:
                    setattr(parent, name, Dropout(child.p).train(child.training))
                elif type(child) is nn.LayerNorm:
                    child.__class__ = LayerNorm
        self._as_loaded = model, Structure(model), stack_of(model.base_model)

    @property
    def stack(self) -> Stack | None:
        """None for an unknown family, or once a method has changed more than linear layers."""
        model, structure, stack = self._as_loaded
        if not stack or self.model is not model:
            return None
        changed = structure.changed()
        if not all(isinstance(module, nn.Linear) for module in changed):
            return None
        return stack_of(model.base_model) if changed else stack

    @property
    def device(self) -> torch.device:
        return torch.device(self.model.device)

    def autocast(self) -> torch.autocast:
        dtype = DTYPES.get(self.precision)
        return torch.autocast(self.device.type, dtype, dtype is not None, cache_enabled=False)

    def packed(self, batch: Batch, stack: Stack) -> list[Tensor]:
        """The embeddings, then each layer's states: [T, width] each."""
        positions = upload(batch.layout.positions + first_position(self.model), batch.device)
        inputs = {name: row[None] for name, row in self._inputs(batch).items()}
        with torch.autocast(batch.device.type, enabled=False):
            embedded = stack.embed(**inputs, position_ids=positions[None]).squeeze(0)
        with self.autocast():
            given = positions, batch.layout, self.model.training, self.kernels
            return [embedded, *stack.run(embedded, *given)]

    def padded(self, batch: Batch, **options: object) -> Any:
        """The model's own output, whose tensors are [B, L, ...]."""
        rows = self._inputs(batch) | further_inputs(self.model.config, batch)
        fills = {"input_ids": self.model.config.pad_token_id or 0}
        inputs = {name: batch.layout.pad(row, fills.get(name, 0)) for name, row in rows.items()}
        with self.autocast(), without_cudnn():
            return self.model(**inputs, attention_mask=batch.layout.mask.long(), **options)

    def _inputs(self, batch: Batch) -> dict[str, Tensor]:
        segments = {"token_type_ids": batch.segments} if self.has_segments else {}
        return {"input_ids": batch.ids} | segments


class Encoder(Unpadded):
    def __init__(self, model: Any, precision: str = "fp32", kernels: Kernels = PLAIN) -> None:
        super().__init__(model, precision, kernels)
        self.neck = new_neck(model.config)

    @classmethod
    def load(
        cls,
        folder: Path,
        precision: str = "fp32",
        dropout: float = 0.1,
        attention_dropout: float | None = None,
    ) -> "Encoder":
        # Importing transformers' models takes seconds, which planning a study should not pay.
        from transformers import AutoConfig, AutoModel

        config = AutoConfig.from_pretrained(folder)
        set_dropout(config, dropout, dropout if attention_dropout is None else attention_dropout)
        model = AutoModel.from_pretrained(folder, config=config, dtype=torch.float32)
        if hasattr(model, "pooler"):
            model.pooler = None
        return cls(model, precision)

    @property
    def width(self) -> int:
        return int(self.model.config.hidden_size)

    def forward(self, batch: Batch) -> list[Tensor]:
        """The embeddings, then each layer's states: [T, width] each."""
        if stack := self.stack:
            *states, last = self.packed(batch, stack)
        else:
            output = self.padded(batch, output_hidden_states=True)
            padded = *output.hidden_states[:-1], output.last_hidden_state
            *states, last = map(batch.layout.unpad, padded)
        with torch.autocast(self.device.type, enabled=False):
            return [*states, self.neck(last.float()) if self.neck else last]

    def reinit_top_layers(self, count: int, seed: int) -> None:
        """Initialise the last `count` layers afresh, as transformers would a new model's."""
        from transformers import AutoModel

        with seeded(seed, "fresh layers", device=CPU):
            fresh = AutoModel.from_config(self.model.config)
        pairs = list(zip(separate_layers(self.model), separate_layers(fresh), strict=True))
        for layer, new in pairs[len(pairs) - count :]:
            layer.load_state_dict(new.state_dict())


class PretrainedQA(Unpadded):
    """A `...ForQuestionAnswering` model."""

    def forward(self, batch: Batch) -> Tensor:
        """[T, 2] start and end logits."""
        if (stack := self.stack) and (layer := span_layer(self.model)):
            states = self.packed(batch, stack)[-1].float()
            return layer.forward(getattr(self.model, "head", nn.Identity())(states))
        output = self.padded(batch)
        return batch.layout.unpad(torch.stack([output.start_logits, output.end_logits], -1)).float()
