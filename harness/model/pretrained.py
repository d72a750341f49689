"""A pretrained model, in a folder or on the Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.errors import InputError
from harness.model.hardware import CPU
from harness.model.streams import seeded
from harness.model.template import Template

if TYPE_CHECKING:
    from transformers import PreTrainedModel, TokenizersBackend

_FILES = (".json", ".txt", ".model", ".safetensors")


@dataclass(frozen=True)
class Pretrained:
    name: str
    """A folder, or a name on the Hub."""
    commit: str | None = None

    @classmethod
    def find(cls, name: str, base: Path) -> "Pretrained":
        """A folder, or `org/name` or `org/name@revision`. A revision in the cache stays in use."""
        if (folder := base / Path(name).expanduser()).is_dir():
            if not (folder / "config.json").is_file():
                raise InputError(f"the model folder {folder} has no config.json.")
            return cls(str(folder))

        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        repo, _, revision = name.partition("@")
        try:
            config = try_to_load_from_cache(repo, "config.json", revision=revision or None)
            if not isinstance(config, str):
                config = hf_hub_download(repo, "config.json", revision=revision or None)
        except Exception as error:  # The client raises errors of several unrelated families.
            raise InputError(
                f"unknown model {name!r}: it is not a folder, and the Hugging Face Hub did not "
                f"give it ({type(error).__name__})."
            ) from None
        return cls(repo, Path(config).parent.name)

    def load(self, auto_class: str, **options: object) -> Any:
        import transformers

        try:
            # Seeded, since transformers fills in absent layers at random.
            with quiet_transformers(), seeded(0, "absent weights", device=CPU):
                loader = getattr(transformers, auto_class)
                return loader.from_pretrained(
                    self.name, revision=self.commit or "main", trust_remote_code=False, **options
                )
        except Exception as error:  # Each file format has an error of its own.
            cause = str(error).strip().partition("\n")[0]
            if "trust_remote_code" in str(error):
                cause = "it needs code of its own, and only transformers' own models are run."
            raise InputError(f"cannot load the model {self.name}: {cause}") from None

    def load_for_qa(self) -> "tuple[PreTrainedModel, bool]":
        """Its family's stock QA model if there is one, and whether it has a trained span head."""
        from transformers import MODEL_FOR_QUESTION_ANSWERING_MAPPING

        config = self.load("AutoConfig", num_labels=2)
        if config.is_encoder_decoder:
            raise InputError(f"the model {self.name} is not an encoder.")
        has_class = type(config) in MODEL_FOR_QUESTION_ANSWERING_MAPPING
        model, loading = self.load(
            "AutoModelForQuestionAnswering" if has_class else "AutoModel",
            config=config,
            dtype="float32",
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
        absent = {*loading["missing_keys"], *(name for name, *_ in loading["mismatched_keys"])}
        prefix = f"{model.base_model_prefix}." if has_class else ""
        if lacking := sorted(n for n in absent if n.startswith(prefix) and "pooler." not in n):
            others = sorted(loading["unexpected_keys"])
            raise InputError(
                f"the model {self.name} lacks {len(lacking)} of its weights, which would be "
                f"random, such as {', '.join(lacking[:3])}."
                + (f" It has other names, such as {others[0]}." if others else "")
                + " Save the transformers model itself, with its own `save_pretrained`."
            )
        # A classifier of two labels may have the very names and shapes of a span head.
        is_classifier = any("Classification" in name for name in config.architectures or ())
        return model, has_class and not is_classifier and all("pooler." in n for n in absent)

    def save_tokenizer(self, folder: Path) -> "TokenizersBackend":
        tokenizer: TokenizersBackend = self.load("AutoTokenizer")
        tokenizer.save_pretrained(folder)
        # Given no tokenizer files, transformers makes one that knows only the special tokens.
        is_blank = len(tokenizer) <= len(tokenizer.all_special_ids)
        if is_blank or not (folder / "tokenizer.json").exists():
            raise InputError(f"the model {self.name} has no fast tokenizer beside it.")
        tokenizer.backend_tokenizer.no_padding()
        if not Template.of(tokenizer.backend_tokenizer).before:
            raise InputError(
                f"the model {self.name} puts no [CLS] token first, which is where discriminators "
                "read and where a window without the answer is labelled. Use a BERT-like encoder."
            )
        return tokenizer

    def files(self) -> list[Path]:
        """Its configuration, weights and tokenizer, downloaded if need be."""
        if not self.commit:
            files = Path(self.name).iterdir()
            return sorted(
                f for f in files if f.suffix in _FILES or f.name.startswith("pytorch_model")
            )

        from huggingface_hub import snapshot_download

        try:
            patterns = [f"*{suffix}" for suffix in _FILES]
            folder = snapshot_download(
                self.name, revision=self.commit, allow_patterns=patterns, ignore_patterns="*/*"
            )
        except Exception as error:
            raise InputError(f"cannot download the model {self.name}: {error}") from None
        return Pretrained(folder).files()


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Without its progress bars, and its reports of unused pretraining heads."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
