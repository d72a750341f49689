"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Study = Annotated[str, Argument(help="A study file, or a shipped study's name.")]
Folder = Annotated[Path, Argument(metavar="DIR", help="A study's output folder.")]
Data = Annotated[Path, Argument(help="A data file, or a folder of them.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="The output folder. [default: runs/STUDY]")]
StoreUri = Annotated[
    str | None,
    Option(metavar="URI", help="A folder, or s3://BUCKET/PREFIX. [default: OUT's, or runs/store]"),
]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override the study file.")
]
Address = Annotated[str | None, Option(metavar="RAY", help="Join this Ray cluster.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Seed = Annotated[int | None, Option(help="[default: the study's first]")]
Unanswerable = Annotated[
    bool, Option("--unanswerable", help="In labelled files, empty answers mean unanswerable.")
]
Stage = Literal["zero_shot", "adapted"]
Split = Literal["id_val", "ood_val", "ood_test"] | None
