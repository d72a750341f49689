import re
import shlex

import polars as pl

from harness.data.readers import from_sources
from harness.data.sources import sources_of
from harness.study.files import parse_yaml
from tests.support import ROOT, write_study


def test_the_tutorials_commands_lead_from_files_to_a_papers_table(
    toy_study, toy_files, cli, tmp_path
):
    (tmp_path / "raw").mkdir()
    for name, domain in {"news": "newswire", "forum": "forum"}.items():
        (tmp_path / f"raw/{name}.jsonl").symlink_to(toy_files / f"data/id_train/{domain}.jsonl")
    rows = from_sources(sources_of("almanac.jsonl", toy_files / "data/id_train"))
    pl.DataFrame(
        {"context": q.context, "question": q.text, "answer": q.answers[0], "type": q.type}
        for q in rows
    ).write_csv(tmp_path / "raw/contracts.csv")
    small = {key: value for key, value in toy_study(seeds=2).items() if key != "data"}
    study, page = {}, (ROOT / "docs/tutorial.md").read_text()
    for kind, text in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if kind in ("yaml", "yml"):
            # The toy encoder needs a larger λ for the grid's points to differ.
            given = parse_yaml(text.replace("[0.01, 0.1]", "[0.1, 30]"), "tutorial")
            write_study(tmp_path, study := study | given | small)
        for words in map(shlex.split, text.splitlines() if kind == "sh" else ()):
            cli(*words[1:], *["--local"] * (words[1] == "run"))
    for path in re.findall(r"\{(paper/.*?)\}", page):
        assert list(tmp_path.glob(f"{path}.*")), path
    table = (tmp_path / "paper/study/tables/adapted_f1.tex").read_text()
    assert r"+ adversary {[}$\lambda$=0.1{]}" in table and "Contracts" in table
