"""The `harness` command. Each command imports what it needs, so that the others start quickly."""

import io
import json
import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer, confirm

from harness.cli.console import outliving_the_terminal, say, size
from harness.cli.data_app import data_app
from harness.cli.options import (
    Address,
    AsJson,
    Data,
    Folder,
    Out,
    Overrides,
    Seed,
    Split,
    Stage,
    StoreUri,
    Study,
    Unanswerable,
)
from harness.errors import InputError, Stopped
from harness.notes import noting
from harness.settings import DEFAULT_STORE, EVERY, Precision

app = Typer(
    help="Hyperparameter search and ablation studies for out-of-domain question answering.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(data_app, name="data")


def _by_name(values: list[str] | None) -> dict[str, str]:
    """An option that is given as NAME=VALUE, or as VALUE for every name."""
    return {name or EVERY: value for name, _, value in (v.rpartition("=") for v in values or ())}


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"robustqa-harness {version('robustqa-harness')}")
        raise Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    study: Study,
    out: Out = None,
    store: StoreUri = None,
    overrides: Overrides = None,
    address: Address = None,
    local: Annotated[
        bool, Option("--local", help="Run in this process, where print and breakpoint() work.")
    ] = False,
    stale: Annotated[
        list[str] | None,
        Option(metavar="[ARM=]reuse|redo", help="For models trained by code that has changed."),
    ] = None,
    weights: Annotated[bool, Option("--weights", help="Train again what gc freed.")] = False,
) -> None:
    """Run what is missing, and write the report."""
    from harness.cli.run import run

    try:
        results = run(
            study, out, store=store, overrides=overrides or (), address=address, local=local,
            stale=_by_name(stale), weights=weights,
        )  # fmt: skip
    except KeyboardInterrupt as stop:
        number = stop.signal if isinstance(stop, Stopped) else signal.SIGINT
        say(str(Stopped(number)), stderr=True)
        raise Exit(128 + number) from None
    say(f"Report: {results.folder / 'report.html'}")
    if failed := sum(entry.status == "failed" for entry in results.entries):
        say(
            f"{failed} failed: {results.folder / 'logs'} has each error. Run again to retry.",
            stderr=True,
        )
        raise Exit(1)


@app.command()
def plan(
    study: Study,
    out: Out = None,
    store: StoreUri = None,
    overrides: Overrides = None,
    address: Address = None,
) -> None:
    """Check a study, and estimate its time and disk."""
    from harness.cli.plan import plan

    plan(study, out, store, overrides or (), address)


@app.command()
def status(
    folder: Folder,
    watch: Annotated[bool, Option("--watch", help="Follow it until it ends.")] = False,
) -> None:
    """Show a study's progress."""
    from harness.cli.status import status

    status(folder, watch)


@app.command()
def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Output folders.")],
    out: Annotated[Path | None, Option(help="Where to report several studies together.")] = None,
    publish: Annotated[Path | None, Option(help="Write a copy with no text from the data.")] = None,
) -> None:
    """Write the tables and the page from what has finished."""
    from harness.cli.report import report

    report(folders, out, publish)


@app.command()
def show(
    folder: Folder,
    run: Annotated[str, Argument(help="ARM/SEED, or an arm for its first seed.")],
    domain: Annotated[str | None, Option(help="Only this domain's answers.")] = None,
    against: Annotated[
        str | None, Option(metavar="ARM", help="Only what this arm answers better, on that seed.")
    ] = None,
    stage: Stage | None = None,
    split: Split = None,
    limit: Annotated[int, Option(min=0, help="The most answers to show.")] = 5,
    whole: Annotated[bool, Option("--whole", help="Cut no passage, log or setting.")] = False,
) -> None:
    """Show one run: its settings, curves and log, and its wrong answers."""
    from harness.cli.show import Filter, show

    show(folder, run, Filter(stage, split, domain, against, limit), whole)


@app.command()
def compare(
    folder: Folder,
    a: str,
    b: str,
    stage: Stage | None = None,
    split: Split = None,
) -> None:
    """Compare arm A with arm B, in words."""
    from harness.analysis.results import load_results
    from harness.report.verdict import describe

    say(describe(load_results(folder), a, b, stage, split))


@app.command()
def score(
    data: Data,
    predictions: Annotated[Path, Argument(help="A JSON object of id to answer, or the CSV.")],
    language: Annotated[
        list[str] | None,
        Option(metavar="[DOMAIN=]CODE", help="Score by this language's rules, such as de or zh."),
    ] = None,
    unanswerable: Unanswerable = False,
    as_json: AsJson = False,
) -> None:
    """Give the F1 and EM of predictions."""
    from harness.cli.score import print_scores, score

    print_scores(score(data, predictions, _by_name(language), unanswerable), as_json)


@app.command()
def predict(
    model: Annotated[str, Argument(help="A study's output folder, or a Hugging Face QA model.")],
    data: Data,
    out: Annotated[Path, Option(metavar="FILE", help="JSON, or an Id,Predicted table if *.csv.")],
    arm: Annotated[str | None, Option(help="Which of the study's arms.")] = None,
    seed: Seed = None,
    stage: Stage = "adapted",
    min_answer_tokens: Annotated[int | None, Option(min=1)] = None,
    max_answer_tokens: Annotated[
        int | None, Option(min=1, help="[default: the run's, or 30]")
    ] = None,
    ensemble: Annotated[bool, Option("--ensemble", help="Let all the arm's seeds vote.")] = False,
) -> None:
    """Answer the questions of a file."""
    from harness.cli.predict import predict
    from harness.cli.stored_model import Choice

    lengths = min_answer_tokens, max_answer_tokens
    count = predict(model, data, out, Choice(arm, seed, stage), lengths, ensemble)
    say(f"Wrote {count:,} answers to {out}")


@app.command()
def export(
    folder: Folder,
    arm: str,
    out: Annotated[Path | None, Option(help="[default: DIR/export/ARM]")] = None,
    seed: Seed = None,
    stage: Stage = "adapted",
    domain: Annotated[str | None, Option(help="Whose weights, if each has its own.")] = None,
) -> None:
    """Write a run's model for AutoModelForQuestionAnswering."""
    from harness.cli.export import export
    from harness.cli.places import file_name
    from harness.cli.stored_model import Choice

    out = out or folder / "export" / file_name(arm)
    export(folder, Choice(arm, seed, stage), domain, out)
    say(f"Wrote {out}")


@app.command()
def wandb(folder: Folder, project: str | None = None, entity: str | None = None) -> None:
    """Upload a study to W&B, and create its dashboard."""
    from harness.analysis.results import load_results
    from harness.report.wandb.tracking import upload

    upload(load_results(folder), project, entity, say)


@app.command()
def gc(
    store: Annotated[
        str, Option(metavar="URI", help="A folder, or s3://BUCKET/PREFIX.")
    ] = DEFAULT_STORE,
    yes: Annotated[bool, Option("--yes", "-y", help="Delete without asking.")] = False,
    unfinished: Annotated[
        bool, Option("--unfinished", help="Also the checkpoints of stopped runs.")
    ] = False,
) -> None:
    """Free the disk that weights and old checkpoints take. Scores stay."""
    from harness.cli.gc import delete_garbage, find_garbage
    from harness.store.store import Store

    opened = Store(store)
    garbage = find_garbage(opened, unfinished)
    for name, files in garbage.items():
        say(f"{name} in {store}: {len(files):,} files, {size(sum(files.values()))}")
    if not garbage:
        say("There is nothing to free.")
    elif yes or (sys.stdin.isatty() and confirm("Delete these?")):
        delete_garbage(opened, garbage)
        say("Deleted. `harness run STUDY --weights` makes a study's weights again.")
    else:
        say("Nothing was deleted. Pass --yes to delete these.")


@app.command()
def init(
    data: Annotated[str, Argument(help="A folder of splits, or a suite.")] = "robustqa",
    out: Annotated[Path, Option(metavar="FILE")] = Path("study.yaml"),
) -> None:
    """Write a commented first study for your data."""
    from harness.cli.starter import write_starter

    write_starter(data, out)
    say(f"Wrote {out}. `harness plan {out}` checks it, and `harness run {out}` runs it.")


@app.command()
def doctor(
    precision: Annotated[Precision, Option(help="auto: the fastest that the device has.")] = "auto",
) -> None:
    """Check this machine's fast path against the stock model, and time it."""
    from harness.doctor.examination import examine

    if not examine(precision):
        raise Exit(1)


@app.command()
def schema() -> None:
    """Print the study file's JSON Schema, for editors."""
    from harness.study.schema import study_schema

    print(json.dumps(study_schema(), indent=1))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        with outliving_the_terminal(), noting(lambda text: say(text, stderr=True)):
            app()
    except InputError as error:
        say(f"error: {error}", stderr=True)
        sys.exit(2)
    except OSError as error:
        say(f"error: {error}. Finished work is safe: mend this, and run again.", stderr=True)
        sys.exit(1)
