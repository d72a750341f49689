"""`harness plan`."""

import re

import pytest

from tests.support import BERT_TINY, ROOT

EXAMPLES = [
    pytest.param(text, id=f"{page.stem}-{n}")
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    for n, text in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.mark.parametrize("text", EXAMPLES)
def test_each_study_in_the_docs_passes_plan(text, cli, tmp_path, shared_store, toy_files):
    (tmp_path / "s.yaml").write_text(text)
    (tmp_path / "group_dro.py").symlink_to(ROOT / "examples/group_dro.py")
    for split in ("id_train", "id_val", "ood_test"):
        (tmp_path / split).symlink_to(toy_files / "data" / split)
    output = cli("plan", "s.yaml", "--store", shared_store, "--set", f"model={BERT_TINY}")
    assert " on seeds " in output
