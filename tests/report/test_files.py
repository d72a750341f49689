import csv
import lzma
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
from markdown_it import MarkdownIt

from harness.analysis.results import combine
from harness.errors import InputError
from harness.report.files import publish, write_report
from harness.store.entries import TrialEntry
from tests.analysis.studies import TYPES, Study, lifelike

AWKWARD = ["<script>alert(1)</script>", "a_b & 5%", "x|y", "=1+1", "[x]*y* \\ \"q\" 'r' --{#~^$}"]


class Page(HTMLParser):
    """A page's tags, its table cells' texts and its images."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.cells, self.links, self._in_cell = set(), [], [], False
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]
        if tag in ("td", "th"):
            self._in_cell = True
            self.cells.append("")

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        if self._in_cell:
            self.cells[-1] += data


def words(svg):
    return {node.text for node in ElementTree.fromstring(svg).iterfind(".//{*}text")}


def contents(folder):
    written = [*folder.glob("report.*"), *folder.glob("*.parquet"), *folder.glob("tables/*")]
    return {path.name: path.read_bytes() for path in written + list(folder.glob("plots/*.svg"))}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """A report with every part, whose arms, domains and questions have awkward texts."""
    study = Study(
        tmp_path_factory.mktemp("full"),
        domains=AWKWARD[:2],
        question="Does <i>it</i> help?",
        study={"data": "/home/someone/corpus", "note": "```\n<script>"},
        synthetic=True,
    )
    study.arm("base")
    study.arm("tuned", searched=True)
    for x in (0.1, 0.5):
        for y in (0.1, 0.5):
            study.arm(f"kl[{x},{y}]", point={"lambda_adv": x, "lambda_friend": y})
    for name in AWKWARD:
        study.arm(name, family=name)
    lifelike(study, dict.fromkeys(study.arms, 0), seeds=2)
    study.run("base", 2, status="failed", error="cannot read 'Secret question 3'")
    study.trials = [
        TrialEntry(
            family="tuned", trial=n, state="complete", value=40 + n, scores={9: 40 + n},
            params={"train.lr": n / 10}, winner=n == 9,
        )
        for n in range(10)
    ]  # fmt: skip
    results = study.results()
    write_report(results)
    return results


def test_every_table_and_plot_is_written_in_every_format(results):
    tables = "adapted_f1 adapted_em zero_shot_f1 differences effects searches stages robustness"
    tables += " cost types probes guesses disagreements data trials claims"
    plots = "differences seeds grid-1 grid-2 grid-3 heat-map-1 search-1 curves question-types swaps"
    assert {path.name for path in (results.folder / "tables").iterdir()} == {
        f"{name}.{suffix}" for name in tables.split() for suffix in ("md", "tex", "csv")
    }
    for name in plots.split():
        assert (results.folder / f"plots/{name}.pdf").read_bytes().startswith(b"%PDF")
    assert "chance" in words((results.folder / "plots/curves.svg").read_text())
    assert "train.lr" in words((results.folder / "plots/search-1.svg").read_text())


def test_the_page_stands_alone_and_shows_awkward_text_as_text(results):
    html = (results.folder / "report.html").read_text()
    page = Page(html)
    assert not page.tags & {"script", "i", "link"}
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert {*AWKWARD} <= {*page.cells}
    assert any(cell.endswith(f"of {AWKWARD[0]}?") for cell in page.cells)
    forest = re.search("<svg.*?</svg>", html, re.DOTALL)[0]
    assert {*AWKWARD} <= words(forest)
    tips = [node.text for node in ElementTree.fromstring(forest).iterfind(".//{*}title")]
    assert {*AWKWARD} <= {tip.rpartition(": ")[0] for tip in tips}
    assert html.index("beat base") < html.index("<table")
    assert "abc123" in html and "hash-toy" in html


def test_markdown_renders_awkward_text_as_typed(results):
    page = Page(MarkdownIt("js-default", {"html": True}).render(
        (results.folder / "report.md").read_text()
    ))  # fmt: skip
    assert not page.tags & {"script", "i", "em"}
    assert {*AWKWARD} <= {*page.cells}


def test_csv_disarms_formulas_and_keeps_numbers(results):
    with (results.folder / "tables/differences.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert {"'=1+1", "x|y", "a_b & 5%"} <= {row["arm"] for row in rows}
    assert min(float(row["95% interval low"]) for row in rows) < 0


def test_latex_escapes_awkward_text(results):
    latex = (results.folder / "tables/adapted_f1.tex").read_text()
    for escaped in (r"a\_b \& 5\% &", r"x\textbar{}y &", r"\textless{}script", "{[}x{]}{*}y"):
        assert escaped in latex
    assert latex.isascii()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_every_latex_table_compiles(results, tmp_path):
    files = results.folder / "methods.tex", *results.folder.glob("tables/*.tex")
    tables = "\\clearpage\n".join(path.read_text() for path in files)
    (tmp_path / "all.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
        f"\n{tables}\\end{{document}}"
    )
    command = ["pdflatex", "-interaction=batchmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
    assert done.returncode == 0, (tmp_path / "all.log").read_text()[-2000:]


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_chromium_draws_every_figure_and_the_page_fits_a_phone(results, tmp_path):
    (tmp_path / "frame.html").write_text(
        f'<iframe width="420" src="{(results.folder / "report.html").as_uri()}" onload="'
        "const page = this.contentDocument, root = page.documentElement;"
        "const drawn = [...page.querySelectorAll(`svg`)].filter(svg => svg.clientWidth > 100);"
        "document.title = [drawn.length,"
        'root.scrollWidth <= root.clientWidth]"></iframe>'
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", f"--user-data-dir={tmp_path}", *(f"--{f}" for f in flags.split())]
    shown = subprocess.run(
        [*command, (tmp_path / "frame.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    assert "<title>10,true</title>" in shown.stdout


def test_a_published_copy_has_no_text_from_the_data_and_no_local_path(results, tmp_path):
    assert b"Secret question" in (results.folder / "report.html").read_bytes()
    publish(results, tmp_path)
    for path in filter(Path.is_file, tmp_path.rglob("*")):
        frame = pl.read_parquet(path) if path.suffix == ".parquet" else None
        content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        text = content.decode(errors="ignore") if frame is None else frame.write_json()
        assert not re.search("secret|someone", text, re.IGNORECASE), path
    assert contents(tmp_path)["adapted_f1.md"] == contents(results.folder)["adapted_f1.md"]
    with pytest.raises(InputError, match="a folder of its own"):
        publish(results, results.folder)


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["/home/someone/a/bert", "/home/someone/b/bert"], ["bert", "bert#2"]),
        (["/home/someone/bert", "bert"], ["bert#2", "bert"]),
        (["./../someone/bert", "a/../../someone/tiny/"], ["bert", "tiny"]),
        (["/data", "facebook/data2vec"], ["data", "facebook/data2vec"]),
    ],
)
def test_a_published_grid_over_paths_keeps_its_points_apart_without_them(paths, names, tmp_path):
    note = "https://example.org/paper has more"
    study = Study(tmp_path / "out", study={"model": {"grid": paths}, "note": note})
    for path, mean in zip(paths, (50, 60), strict=True):
        study.arm(f"base[model={path}]", family="base", point={"model": path})
        study.runs(f"base[model={path}]", [mean, mean + 1])
    publish(study.results(), tmp_path / "public")
    for path in filter(Path.is_file, (tmp_path / "public").rglob("*")):
        assert b"someone" not in path.read_bytes(), path
    arms = pl.read_parquet(tmp_path / "public/runs.parquet")["arm"].unique(maintain_order=True)
    assert arms.to_list() == [f"base[model={name}]" for name in names]
    assert note in (tmp_path / "public/report.md").read_text()


def test_the_report_does_not_depend_on_the_order_in_which_runs_finished(tmp_path):
    study = lifelike(Study(tmp_path), {"b": 0, "a": 3, "c": 3}, seeds=3)
    write_report(study.results())
    first = contents(tmp_path)
    study.entries.reverse()
    shutil.rmtree(tmp_path / "plots")
    write_report(study.results())
    assert contents(tmp_path) == first


def test_a_later_report_redraws_what_changed_and_drops_only_its_own_stale_files(tmp_path):
    study = Study(tmp_path).runs("a", [50, 51]).runs("gone", [60, 61])
    write_report(study.results())
    (tmp_path / "tables/mine.tex").write_text("mine")
    unchanged = (tmp_path / "plots/question-types.svg").stat().st_ino
    del study.arms["gone"], study.entries[2:]
    write_report(study.results())
    assert not list(tmp_path.glob("*/differences.*"))
    assert (tmp_path / "tables/mine.tex").exists()
    assert "gone" not in words((tmp_path / "plots/seeds.svg").read_text())
    assert (tmp_path / "plots/question-types.svg").stat().st_ino == unchanged


def test_a_running_study_gets_a_report_at_every_point(tmp_path):
    study = Study(tmp_path, types=False)
    study.run("base", 0, status="running")
    study.arm("tuned", searched=True)
    for x in (1, 2):
        study.arm(f"kl[x={x}]", point={"x": x})
        study.run(f"kl[x={x}]", 0, status="pending")
    study.trials = [
        TrialEntry(family="tuned", trial=0, state="running", value=None, scores={}, params={})
    ]
    for finished, expected in [
        (None, "No run has a score on ood_test yet."),
        (("kl[x=1]", 0), "The reference, base, has no finished run"),
        (("base", 1), "Runs are still to come"),
    ]:
        if finished:
            study.run(*finished, 50)
        write_report(study.results())
        report = (tmp_path / "report.md").read_text()
        assert expected in report
        assert "Unfinished" in report and "No runs until a search has a winner: tuned." in report


def test_model_labelled_types_are_named_so_with_the_classifiers_accuracy(tmp_path):
    study = Study(tmp_path, types=False).runs("a", [50])
    labels = study.questions.select("id", "domain", type=pl.lit("DESC"))
    stages = {
        "types/ood_test": study.put("types", {"types.parquet": labels}, classes=TYPES),
        "classifier": study.put(
            "classifier", accuracy=96.4, questions=500, classes=TYPES, steps=1, diverged=False
        ),
    }
    write_report(study.runs("b", [60], stages=stages).results())
    table = (tmp_path / "tables/types.md").read_text()
    assert "model-labelled" in table and "96.4%" in table and "50.0" in table


def test_several_studies_share_one_report_without_torch_or_ray(tmp_path):
    studies = [Study(tmp_path / name).runs(name, [50, 52]).results() for name in ("one", "two")]
    write_report(combine(studies, tmp_path / "both"))
    assert pl.read_csv(tmp_path / "both/tables/adapted_f1.csv")["arm"].to_list() == ["one", "two"]
    script = (
        "import sys, harness.report.files, harness.report.terminal, harness.report.wandb.tracking;"
        "print([name for name in ('torch', 'ray', 'wandb') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"[]\n"


def test_the_documented_script_makes_its_table(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/results.md").read_text()
    script = re.search(r"## A table of your own.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    study = Study(tmp_path / "runs/demo").runs("a", [50, 54]).runs("b", [40, 41])
    study.run("a[trial=0]", 9, 99, trial=0)
    write_report(study.results())
    monkeypatch.chdir(tmp_path)
    exec(script, names := {})
    assert len(script.splitlines()) <= 10
    assert names["table"].rows() == [("a", 52, 52), ("b", 40.5, 40.5)]


def test_arms_with_other_domains_and_an_unlabelled_test_split_get_no_false_zero(tmp_path):
    study, unlabelled = (
        Study(tmp_path, reported_split="ood_val"),
        {"adapted/ood_test": float("nan")},
    )
    study.runs("a", [50, 52], scores=unlabelled)
    study.questions = study.questions.with_columns(pl.col("domain").replace("news", "law"))
    write_report(study.runs("b", [70, 72], scores=unlabelled, settings={"data": "other"}).results())
    table = pl.read_csv(tmp_path / "tables/adapted_f1.csv").select("data", "law", "news", "wiki")
    assert table.rows() == [("toy", None, 51, 51), ("other", 71, None, 71)]
    assert "ood_test" not in pl.read_csv(tmp_path / "tables/robustness.csv").columns
    assert "b is not compared with a" in (tmp_path / "report.md").read_text()
