"""LoRA (Hu et al., 2022): train low-rank updates and the span head, on a frozen encoder.

It needs `pip install peft`, and a rate some ten times that of full fine-tuning.
"""

from dataclasses import dataclass
from typing import ClassVar

from peft import LoraConfig, inject_adapter_in_model

from harness.methods import Baseline, setting


class LoRA(Baseline):
    name = "lora"
    search_space: ClassVar = {"rank": {"choice": [4, 8, 16, 32]}}

    @dataclass(frozen=True)
    class Options:
        rank: int = setting(8, "The rank of each update.", ge=1)
        alpha: float = setting(16.0, "An update is scaled by alpha / rank.", gt=0)
        targets: tuple[str, ...] = setting(
            ("query", "value", "q_lin", "v_lin", "query_proj", "value_proj", "Wqkv"),
            "The linear layers to update, by the ends of their names.",
        )

    def __init__(self, options, setup):
        super().__init__(options, setup)
        config = LoraConfig(
            r=options.rank, lora_alpha=options.alpha, target_modules=options.targets
        )
        # This also freezes the rest of the encoder.
        inject_adapter_in_model(config, setup.model.encoder.model)
