"""The encoder stage: a pretrained model and its tokenizer, copied into the store.

Workers then need neither the Hub nor the user's folders, and a store stays usable on its own.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.model.encoder import longest_input, separate_layers
from harness.model.pretrained import Pretrained, quiet_transformers
from harness.stages.code import Code
from harness.stages.stage import Stage
from harness.store.metadata import EncoderMetadata
from harness.store.records import content_key, describe_file
from harness.store.store import Store


@dataclass(frozen=True)
class EncoderStage(Stage[EncoderMetadata, Store]):
    pretrained: Pretrained
    kind = "encoder"

    @cached_property
    def revision(self) -> str:
        if self.pretrained.commit:
            return self.pretrained.commit
        files = self.pretrained.files()
        return content_key({file.name: describe_file(file).digest for file in files})

    def parameters(self) -> dict[str, object]:
        return {"revision": self.revision}

    def code(self) -> Code:
        # The copy names transformers' version, so making it again would retrain all that it serves.
        return Code({})

    def compute(self, context: Store, folder: Path) -> EncoderMetadata:
        model = self.pretrained.load("AutoModel", dtype="float32")
        if hasattr(model, "pooler"):
            model.pooler = None
        with quiet_transformers():
            model.save_pretrained(folder)
        self.pretrained.save_tokenizer(folder)
        return EncoderMetadata(
            revision=self.revision,
            parameters=model.num_parameters(),
            width=model.config.hidden_size,
            layers=model.config.num_hidden_layers,
            heads=model.config.num_attention_heads,
            max_length=longest_input(model),
            **({} if separate_layers(model) else {"shares_layers": True}),
        )
