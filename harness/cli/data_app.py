"""The `harness data` commands."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from harness.cli.console import say
from harness.cli.options import AsJson, Unanswerable
from harness.errors import unknown

data_app = Typer(help="Check, split and fetch data.", no_args_is_help=True)
Size = Annotated[
    float | None, Option(min=0, help="Of each domain: a share, or from 1 a count. [default: 0.1]")
]


@data_app.command()
def check(
    path: Annotated[str, Argument(help="A file, a folder of files or of splits, or a suite.")],
    unanswerable: Unanswerable = False,
    as_json: AsJson = False,
) -> None:
    """Count questions, repaired spans and leaks between splits."""
    from harness.cli.data_check import check, print_counts

    found = check(path, unanswerable)
    if as_json:
        print(json.dumps(found.totals | vars(found)))
    else:
        print_counts(found)


@data_app.command()
def fetch(suite: Annotated[str, Argument(help="robustqa, mrqa, demo or trec.")]) -> None:
    """Build a suite now instead of on first use, and print its folder."""
    from harness.data.suites import SUITES, suite_folder
    from harness.data.trec import trec_files

    if suite not in (*SUITES, "trec"):
        raise unknown("suite", suite, [*SUITES, "trec"])
    say(str(trec_files(None)["train"].parent if suite == "trec" else suite_folder(suite)))


@data_app.command()
def split(
    path: Annotated[str, Argument(help="A file or a folder of files; or splits, to copy.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the splits.")],
    ood: Annotated[
        list[str] | None, Option(metavar="DOMAIN", help="A new domain. Repeat it for more.")
    ] = None,
    id_val: Size = None,
    ood_train: Size = None,
    ood_val: Size = None,
    questions: Annotated[
        int | None, Option(min=1, help="Copy about so many of each split and domain.")
    ] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    unanswerable: Unanswerable = False,
) -> None:
    """Cut files into splits that share no passage and no question, or copy a part of a suite."""
    from harness.cli.data_split import split

    given = {"id_val": id_val, "ood_train": ood_train, "ood_val": ood_val}
    sizes = {name: size for name, size in given.items() if size is not None}
    split(path, out, ood or (), sizes, questions, seed, unanswerable)
    check(str(out.resolve()))
    say(f"Wrote {out}.")
