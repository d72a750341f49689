"""Where families of transformers models differ, beyond their own forward pass."""

from typing import TYPE_CHECKING

from torch import Tensor, nn

from harness.model.batch import Batch, upload

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

HIDDEN_DROPOUTS = ("dropout", "hidden_dropout_prob", "embedding_dropout", "mlp_dropout")
ATTENTION_DROPOUTS = ("attention_dropout", "attention_probs_dropout_prob")


def span_layer(stock: nn.Module) -> nn.Linear | None:
    """The last layer of a `...ForQuestionAnswering` model."""
    layer = getattr(stock, "qa_outputs", None) or getattr(stock, "classifier", None)
    return layer if isinstance(layer, nn.Linear) else None


def new_neck(config: "PreTrainedConfig") -> nn.Module | None:
    """What the stock QA model has between its encoder and its span layer, under the name `head`."""
    if config.model_type != "modernbert":
        return None
    from transformers.models.modernbert.modeling_modernbert import ModernBertPredictionHead

    return ModernBertPredictionHead(config)  # type: ignore[arg-type]


def further_inputs(config: "PreTrainedConfig", batch: Batch) -> dict[str, Tensor]:
    """[T] each: what the stock QA model adds to its encoder's inputs."""
    if config.model_type != "longformer":
        return {}
    windows, layout = batch.windows, batch.layout
    question_end = layout.spread(windows.question_length + len(windows.tokens.template.before))
    return {"global_attention_mask": upload(layout.positions < question_end, batch.device)}
