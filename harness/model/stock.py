"""A `QAModel` beside the stock `...ForQuestionAnswering` model of its family."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from harness.model.batch import Batch
from harness.model.families import span_layer
from harness.model.model import QAModel, evaluating
from harness.model.structure import is_hooked
from harness.model.template import Template
from harness.model.windows import Ragged, Tokens, Windows
from harness.settings import Windowing

if TYPE_CHECKING:
    from transformers import PreTrainedModel, TokenizersBackend

_PAIR = "Where is the old mill, and who built it?", "The mill stands in Peru. Two monks built it."


def copy_to_stock(model: QAModel, stock: "PreTrainedModel") -> None:
    """A linear layer that a method has wrapped or hooked, as LoRA does, is merged into one."""
    encoder = model.encoder
    pairs = [(encoder.model, stock.base_model), (model.head.out, span_layer(stock))]
    if encoder.neck:
        pairs.append((encoder.neck, stock.get_submodule("head")))
    with evaluating(model):
        for ours, theirs in pairs:
            for name, target in theirs.named_modules() if theirs else ():
                if own := dict(target.named_parameters(recurse=False)):
                    found = _weights(ours.get_submodule(name), target)
                    for part, parameter in own.items():
                        parameter.copy_(found[part])


def _weights(source: nn.Module, target: nn.Module) -> dict[str, Tensor]:
    if isinstance(target, nn.Linear) and (type(source) is not nn.Linear or is_hooked(source)):
        # An affine map is known by where it takes the origin and the unit vectors.
        bias = source(torch.zeros(1, 1, target.in_features))[0, 0]
        return {"weight": (source(torch.eye(target.in_features)[None])[0] - bias).T, "bias": bias}
    return {name: getattr(source, name) for name, _ in target.named_parameters(recurse=False)}


def give_same_inputs(tokenizer: "TokenizersBackend", model: QAModel) -> None:
    """Have the tokenizer return token types if, and only if, the model was given them."""
    has_types = (
        model.encoder.has_segments and Template.of(tokenizer.backend_tokenizer).context_segment
    )
    names = ["input_ids", *(["token_type_ids"] if has_types else []), "attention_mask"]
    tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = names


def equals_stock(model: QAModel, stock: "PreTrainedModel", tokenizer: "TokenizersBackend") -> bool:
    """Whether the two, in fp32 on the CPU, give one question's context the same logits."""
    question, passage = (
        Ragged(np.array(ids), np.array([0, len(ids)]))
        for ids in tokenizer(list(_PAIR), add_special_tokens=False)["input_ids"]
    )
    template, first = Template.of(tokenizer.backend_tokenizer), np.zeros(1, int)
    tokens = Tokens(template, question, passage, first, np.zeros((1, 2), int), first, ("",))
    windows = Windows.cut(tokens, Windowing())
    with evaluating(model), evaluating(stock):
        output = stock(**tokenizer(*_PAIR, return_tensors="pt"))
        theirs = torch.stack([output.start_logits[0], output.end_logits[0]], dim=1)
        gap = (model(Batch(windows, model.device)) - theirs)[windows.context_start[0] :]
    return bool(gap.abs().max() <= 1e-3 * theirs.abs().max().clamp(max=100))
