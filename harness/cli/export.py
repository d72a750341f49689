"""`harness export`: a run's model in transformers' own format."""

from pathlib import Path

from harness.analysis.results import load_results
from harness.cli.places import check_new
from harness.cli.stored_model import Choice, open_run
from harness.errors import InputError, unknown
from harness.model.decoding import LONGEST_ANSWER
from harness.model.pretrained import Pretrained, quiet_transformers
from harness.model.stock import copy_to_stock, equals_stock, give_same_inputs
from harness.notes import note
from harness.settings import OTHER_DOMAINS


def export(folder: Path, choice: Choice, domain: str | None, out: Path) -> None:
    """Write a folder that `AutoModelForQuestionAnswering` loads, with the run's own answers."""
    check_new(out)
    results = load_results(folder)
    run = choice.run(results)
    if run.settings["head"] == "mlp":
        raise InputError(
            "transformers' QA models have a linear span head, and this run's is an MLP. "
            "`harness predict` can use it."
        )
    fitted = choice.fitted(run)
    own = [name for name in fitted.domains if name != OTHER_DOMAINS]
    if own and domain is None:
        raise InputError(
            f"this run is adapted to each domain apart. Choose one with --domain: "
            f"{', '.join(own)}, or '{OTHER_DOMAINS}' for any other."
        )
    if domain not in (*own, OTHER_DOMAINS, None):
        raise unknown("domain with weights of its own:", domain, own)
    context = open_run(results, run, fitted, exact=True)
    fitted.load(context, domain)
    encoder = Pretrained(str(context.store.folder(context.run.inputs.encoder)))
    stock = encoder.load("AutoModelForQuestionAnswering", num_labels=2)
    tokenizer = encoder.load("AutoTokenizer")
    give_same_inputs(tokenizer, context.model)
    try:
        copy_to_stock(context.model, stock)
        is_same = equals_stock(context.model, stock, tokenizer)
    except (AttributeError, RuntimeError):  # It lacks a part that the stock model has.
        is_same = False
    if not is_same:
        raise InputError(
            f"{type(stock).__name__} would not answer as {run.run} does, since the two differ in "
            "more than their weights. `harness predict` can use it."
        )
    with quiet_transformers():
        stock.save_pretrained(out)
        tokenizer.save_pretrained(out)
    limits = run.settings["min_answer_tokens"], run.settings["max_answer_tokens"]
    if limits != (1, LONGEST_ANSWER):
        note(f"Decode as the run did, with answers of {limits[0]} to {limits[1]} tokens.")
    if (threshold := choice.threshold(run)) is not None:
        note(f"The run gave no answer unless its best span beat [CLS] by {threshold:.4g} logits.")
