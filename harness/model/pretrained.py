"""A pretrained model, in a folder or on the Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.model.hardware import CPU
from harness.model.streams import seeded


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
                return loader.from_pretrained(self.name, revision=self.commit or "main", **options)
        except Exception as error:  # Each file format has an error of its own.
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"cannot load the model {self.name}: {cause}") from None

    def save_tokenizer(self, folder: Path) -> None:
        tokenizer = self.load("AutoTokenizer")
        tokenizer.save_pretrained(folder)
        # Given no tokenizer files, transformers makes one that knows only the special tokens.
        is_blank = len(tokenizer) <= len(tokenizer.all_special_ids)
        if is_blank or not (folder / "tokenizer.json").exists():
            raise InputError(f"the model {self.name} has no fast tokenizer beside it.")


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
