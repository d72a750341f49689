"""`harness plan`."""

import re

import pytest

from harness.data.readers import from_sources
from harness.data.sources import sources_of
from tests.support import BERT_TINY, ROOT, write_rows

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
    (tmp_path / "my-data").symlink_to(toy_files / "data")
    ids = [question.id for question in from_sources(sources_of("ood_test", tmp_path))]
    for n, name in enumerate(("published", "baseline-0", "ours-0", "ours-1")):
        write_rows(tmp_path / f"lab/{name}.json", [dict.fromkeys(ids, str(n))])
    output = cli("plan", "s.yaml", "--store", shared_store, "--set", f"model={BERT_TINY}")
    assert " on seeds " in output
