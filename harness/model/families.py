"""Where families of transformers models differ."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from harness.model.batch import Batch, upload
from harness.model.bert import bert, distilbert
from harness.model.layers import Stack
from harness.model.modernbert import modernbert

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

HIDDEN_DROPOUTS = ("dropout", "hidden_dropout_prob", "embedding_dropout", "mlp_dropout")
ATTENTION_DROPOUTS = ("attention_dropout", "attention_probs_dropout_prob")
ADAPTERS: dict[str, Callable[[Any], Stack | None]] = {
    **dict.fromkeys(("bert", "roberta", "xlm-roberta", "electra"), bert),
    "distilbert": distilbert,
    "modernbert": modernbert,
}
"""By `model_type`, the families that run without padding."""


def stack_of(model: Any) -> Stack | None:
    adapter = ADAPTERS.get(model.config.model_type)
    return adapter(model) if adapter and not getattr(model.config, "is_decoder", False) else None


def set_dropout(config: "PreTrainedConfig", hidden: float, attention: float) -> None:
    rates = dict.fromkeys(HIDDEN_DROPOUTS, hidden) | dict.fromkeys(ATTENTION_DROPOUTS, attention)
    config.update({name: rate for name, rate in rates.items() if hasattr(config, name)})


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
