"""Hugging Face models, run on batches that have no padding."""

import inspect
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from harness.qa.attention import packed_attention
from harness.qa.batch import Batch, upload
from harness.qa.dropout import Dropout

PACKED_FAMILIES = ("bert", "distilbert", "roberta")
"""Other families also work, padded to each batch's longest window."""


def first_position(model: Any) -> int:
    """0, but RoBERTa counts its positions from just after its padding index."""
    return int(getattr(getattr(model.base_model, "embeddings", None), "padding_idx", -1) + 1)


class Unpadded(nn.Module):
    """Runs a transformers model on a `Batch`, and gives its outputs as one row a token."""

    def __init__(self, model: Any, precision: str = "fp32") -> None:
        # Importing transformers' models takes seconds, which planning a study should not pay.
        from transformers import AttentionInterface

        super().__init__()
        self.model = model
        self.precision = precision
        self.packed = model.config.model_type in PACKED_FAMILIES
        self._has_segments = "token_type_ids" in inspect.signature(model.forward).parameters
        if self.packed:
            AttentionInterface.register("packed", packed_attention)
            model.set_attn_implementation("packed")
            self._first_position = first_position(model)
        for parent in list(model.modules()):
            for name, child in parent.named_children():
                if type(child) is nn.Dropout:
                    setattr(parent, name, Dropout(child.p).train(child.training))

    @property
    def device(self) -> torch.device:
        return torch.device(self.model.device)

    def autocast(self) -> torch.autocast:
        enabled = self.precision == "bf16"
        return torch.autocast(self.device.type, torch.bfloat16, enabled, cache_enabled=False)

    def call(self, batch: Batch, **options: Any) -> Any:
        """The model's own output. `rows` takes any of its tensors to [T, ...]."""
        inputs = {"input_ids": batch.ids}
        if self._has_segments:
            inputs["token_type_ids"] = batch.segments
        if self.packed:
            positions = batch.layout.positions + self._first_position
            inputs["position_ids"] = upload(positions, batch.device)
            inputs = {name: tensor[None] for name, tensor in inputs.items()}
            options["layout"] = batch.layout
        else:
            fills = {"input_ids": self.model.config.pad_token_id or 0, "token_type_ids": 0}
            inputs = {name: batch.layout.pad(row, fills[name]) for name, row in inputs.items()}
            inputs["attention_mask"] = batch.layout.mask.long()
        with self.autocast():
            return self.model(**inputs, **options)

    def rows(self, output: Tensor, batch: Batch) -> Tensor:
        return output.squeeze(0) if self.packed else batch.layout.unpad(output)


class Encoder(Unpadded):
    @classmethod
    def load(
        cls,
        folder: Path,
        precision: str = "fp32",
        dropout: float = 0.1,
        attention_dropout: float | None = None,
    ) -> "Encoder":
        from transformers import AutoConfig, AutoModel

        config = AutoConfig.from_pretrained(folder)
        attention = dropout if attention_dropout is None else attention_dropout
        rates = dict.fromkeys(("dropout", "hidden_dropout_prob"), dropout)
        rates |= dict.fromkeys(("attention_dropout", "attention_probs_dropout_prob"), attention)
        config.update({name: rate for name, rate in rates.items() if hasattr(config, name)})
        model = AutoModel.from_pretrained(folder, config=config, dtype=torch.float32)
        if hasattr(model, "pooler"):
            model.pooler = None
        return cls(model, precision)

    @property
    def width(self) -> int:
        return int(self.model.config.hidden_size)

    def forward(self, batch: Batch) -> list[Tensor]:
        """The embeddings, then each layer's states: [T, width] each."""
        output = self.call(batch, output_hidden_states=True)
        return [self.rows(layer, batch) for layer in output.hidden_states]


class PretrainedQA(Unpadded):
    """Any `...ForQuestionAnswering` model."""

    def forward(self, batch: Batch) -> Tensor:
        """[T, 2] start and end logits."""
        output = self.call(batch)
        return self.rows(torch.stack([output.start_logits, output.end_logits], -1), batch).float()
