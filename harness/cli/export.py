"""`harness export`: a run's model in transformers' own format."""

import shutil
from pathlib import Path

from harness.analysis.results import load_results
from harness.cli.stored_model import Choice, open_run
from harness.errors import InputError, unknown
from harness.model.pretrained import Pretrained, quiet_transformers
from harness.settings import OTHER_DOMAINS
from harness.stages.weights import load_into


def export(folder: Path, choice: Choice, domain: str | None, out: Path) -> None:
    """Write a folder that `AutoModelForQuestionAnswering` loads."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists already. Choose another --out.")
    results = load_results(folder)
    run = choice.run(results)
    context = open_run(results, run, fitted := choice.fitted(run))
    encoder_folder = context.store.folder(context.run.inputs.encoder)
    head = context.model.head
    if head.hidden:
        raise InputError(
            "transformers' QA models have a linear span head, and this run's is an MLP. "
            "`harness predict` can use it."
        )
    own = [name for name in fitted.domains if name != OTHER_DOMAINS]
    if own and domain is None:
        raise InputError(
            f"this run is adapted to each domain apart. Choose one with --domain: "
            f"{', '.join(own)}, or '{OTHER_DOMAINS}' for any other."
        )
    if domain not in (*own, OTHER_DOMAINS, None):
        raise unknown("domain with weights of its own:", domain, own)
    fitted.load(context, domain)
    model = Pretrained(str(encoder_folder)).load("AutoModelForQuestionAnswering")
    load_into(model.base_model, dict(context.model.encoder.model.named_parameters()))
    load_into(model.qa_outputs, dict(head.out.named_parameters()))
    with quiet_transformers():
        model.save_pretrained(out)
    for file in encoder_folder.glob("tokenizer*"):
        shutil.copy(file, out)
