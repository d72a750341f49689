"""The head stage: a pretrained model is checked, and what it has above its encoder is kept."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor

from harness.model.encoder import Encoder, vocabulary_size
from harness.model.families import HIDDEN_DROPOUTS, span_layer
from harness.model.model import QAModel
from harness.model.stock import equals_stock, give_same_inputs
from harness.stages.code import Code, model_code
from harness.stages.encoder import EncoderStage
from harness.stages.stage import Stage
from harness.stages.weights import WEIGHTS
from harness.store.metadata import HeadMetadata
from harness.store.store import Store


@dataclass(frozen=True)
class HeadStage(Stage[HeadMetadata, Store]):
    encoder: EncoderStage
    kind = "head"

    def parameters(self) -> dict[str, object]:
        return self.encoder.parameters()

    def code(self) -> Code:
        return model_code()

    def compute(self, context: Store, folder: Path) -> HeadMetadata:
        pretrained = self.encoder.pretrained
        stock, is_trained = pretrained.load_for_qa()
        with tempfile.TemporaryDirectory() as scratch:
            tokenizer = pretrained.save_tokenizer(Path(scratch))
        model, weights = QAModel(Encoder(stock.base_model), 0), dict[str, Tensor]()
        if neck := model.encoder.neck:
            neck.load_state_dict(stock.get_submodule("head").state_dict())
            weights |= neck.state_dict(prefix="neck.")
        can_keep = False
        if is_trained and (layer := span_layer(stock)):
            model.head.out = layer
            give_same_inputs(tokenizer, model)
            can_keep = equals_stock(model, stock, tokenizer)
            weights |= layer.state_dict(prefix="out.")
        if weights:
            save_file(weights, folder / WEIGHTS)
        return HeadMetadata(
            family=stock.config.model_type,
            is_trained=is_trained or "QuestionAnswering" in str(stock.config.architectures),
            can_keep=can_keep,
            vocabulary=vocabulary_size(stock),
            has_dropout=any(hasattr(stock.config, name) for name in HIDDEN_DROPOUTS),
        )
