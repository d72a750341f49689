"""The public models that the tests use. `python -m tests.models` downloads them."""

from huggingface_hub import snapshot_download

BERT_TINY = "google/bert_uncased_L-2_H-128_A-2"
SQUAD_MODEL = "distilbert/distilbert-base-cased-distilled-squad"
MODERNBERT = "answerdotai/ModernBERT-base"
TOKENIZERS = (MODERNBERT, "distilbert/distilbert-base-uncased", "FacebookAI/roberta-base")

if __name__ == "__main__":
    for name in (BERT_TINY, SQUAD_MODEL, *TOKENIZERS):
        weights = [] if name in TOKENIZERS else ["*.safetensors"]
        snapshot_download(name, allow_patterns=["*.json", "*.txt", *weights])
