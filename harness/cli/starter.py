"""`harness init`: a first study for the user's own data."""

import json
import os
import shlex
from pathlib import Path

from harness.data.sources import is_suite, sources_of, split_folders, split_sources
from harness.data.suites import SUITES
from harness.errors import InputError
from harness.store.files import write_text

_TEMPLATE = """\
# harness run {command}
question: Does adversarial training help on our new domains?

# Found: {found}
data: {data}
model: distilbert/distilbert-base-uncased  # a Hub name or a folder

# Every arm runs on the same seeds. Raise this later: only the new seeds are trained.
seeds: 3

train: {{epochs: 3, batch_size: 16, lr: 3e-5}}  # max_steps: 100 makes a quick trial

reference: baseline
arms:  # an arm may override any setting above but seeds
  baseline: {{method: baseline}}
{rivals}
  # One arm for each λ:
  # kl: {{method: friendly-kl, lambda_adv: {{grid: [0.1, 0.3]}}}}
  # Or let Optuna search the method's default ranges:
  # nll: {{method: friendly-nll, tune: true}}

# holdout: each  # with no new domain of your own, leave out each training domain in turn
# search: {{runs: 50}}
# wandb: {{project: robustqa}}
"""


def write_starter(data: str, target: Path) -> None:
    if target.exists():
        raise InputError(f"{target} exists already.")
    found = "the built-in suite"
    rivals = "  adversarial: {method: adversarial}"
    if not is_suite(data, Path()):
        _check_is_split(data)
        splits = split_sources(data, Path())
        found = ", ".join(f"{split} ({len(files)} files)" for split, files in splits.items())
        if len({source.name for source in splits.get("id_train", ())}) < 2:
            rivals = "  # An adversary needs two training domains:\n  #" + rivals[1:]
        data = os.path.relpath(Path(data).resolve(), target.resolve().parent)
        data = f"./{data}" if data in SUITES else data
    command = shlex.quote(str(target))
    text = _TEMPLATE.format(command=command, found=found, data=json.dumps(data), rivals=rivals)
    write_text(target, text)


def _check_is_split(data: str) -> None:
    if Path(data).exists() and not split_folders(Path(data)):
        *_, last = names = list(dict.fromkeys(source.name for source in sources_of(data, Path())))
        out = f"{Path(data).resolve().stem}-split"
        out = os.path.relpath(Path(data).resolve().with_name(out))
        new = ["--ood", last] if len(names) > 1 else []
        command = shlex.join(["harness", "data", "split", data, "--out", out, *new])
        raise InputError(
            f"{data} is not cut into splits yet. It has {', '.join(names)}. Name each new domain "
            f"with --ood, as in `{command}`, and then run `harness init {shlex.quote(out)}`."
        )
