"""The download code, against a local server and local files laid out as the real hosts' are."""

import gzip
import json
import os
import threading
import urllib.request
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.data import demo, suites
from harness.data.readers import from_sources
from harness.data.sources import sources_of, split_sources
from harness.errors import InputError

DEV_ONLY = ("DuoRC.ParaphraseRC", "RACE", "RelationExtraction", "BioASQ", "DROP", "TextbookQA")
BOTH = ("SQuAD", "NewsQA", "NaturalQuestionsShort", "TriviaQA-web", "SearchQA", "HotpotQA")


def mrqa_file(name, passages):
    answer = {"answers": ["x"], "detected_answers": [{"text": "x", "char_spans": [[0, 0]]}]}
    rows = [
        {
            "context": f"x {p}",
            "qas": [{"qid": f"{name}-{p}-{q}", "question": "?"} | answer for q in "ab"],
        }
        for p in range(passages)
    ]
    return gzip.compress("\n".join(map(json.dumps, [{"header": {}}, *rows])).encode())


@pytest.fixture
def host(tmp_path, monkeypatch):
    root = tmp_path / "host"
    for split, names in (("train", BOTH), ("dev", BOTH + DEV_ONLY)):
        (root / split).mkdir(parents=True)
        for name in names:
            (root / split / f"{name}.jsonl.gz").write_bytes(mrqa_file(split, 260))
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)
    )
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for name in ("HARNESS_MRQA_URL", "HARNESS_TREC_URL"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(suites, "TRAINING_QUESTIONS", 101)
    yield root
    server.shutdown()
    server.server_close()


def ids(sources):
    return [question.id for question in from_sources(sources)]


def test_fetch_builds_the_suite_once(host, cli):
    folder = cli("data", "fetch", "robustqa").strip()
    for file in host.glob("*/*"):
        file.unlink()
    assert cli("data", "fetch", "robustqa").strip() == folder
    splits = json.loads(cli("data", "check", "robustqa", "--json"))["splits"]
    counts = {s: {d: c["questions"] for d, c in domains.items()} for s, domains in splits.items()}
    assert counts == {
        "id_train": {"nat_questions": 101, "newsqa": 101, "squad": 101},
        "id_val": {"nat_questions": 520, "newsqa": 520, "squad": 520},
        "ood_train": {"duorc": 24, "race": 218, "relation_extraction": 254},
        "ood_val": {"duorc": 36, "race": 226, "relation_extraction": 256},
        "ood_test": {"duorc": 460, "race": 76, "relation_extraction": 10},
    }
    assert all(c["labelled"] == c["questions"] for c in splits["ood_test"].values())


def test_the_mrqa_suite_has_six_whole_domains_in_each_split(host, cli):
    splits = json.loads(cli("data", "check", "mrqa", "--json"))["splits"]
    sizes = {split: [c["questions"] for c in own.values()] for split, own in splits.items()}
    assert sizes == dict.fromkeys(("id_train", "id_val", "ood_test"), [520] * 6)


def test_a_failed_or_garbled_download_is_named_and_not_kept(host, cli):
    race = host / "dev/RACE.jsonl.gz"
    good = race.read_bytes()
    race.unlink()
    assert "cannot download" in cli("data", "fetch", "robustqa", expect=2)
    race.write_text("<html>Sign in</html>")
    assert "not an MRQA file" in cli("data", "fetch", "robustqa", expect=2)
    race.write_bytes(good)
    assert Path(cli("data", "fetch", "robustqa").strip(), "ood_test/race.jsonl").exists()


def test_trec_is_fetched(host, cli):
    for name in ("train_5500.label", "TREC_10.label"):
        (host / name).write_bytes(b"LOC:city Where is Bogot\xe1 ?\n")
    folder = Path(cli("data", "fetch", "trec").strip())
    assert (folder / "TREC_10.label").read_bytes() == (host / "TREC_10.label").read_bytes()


def test_the_cut_of_mrqa_has_the_ids_of_the_courses_files(host, real_data):
    for name, file in (("DuoRC.ParaphraseRC", "DuoRC"), ("RelationExtraction",) * 2):
        (host / f"dev/{name}.jsonl.gz").write_bytes(
            (real_data / f"mrqa/{file}.jsonl.gz").read_bytes()
        )
    ours, course = (split_sources(data, real_data) for data in ("robustqa", "course"))
    for split, sources in course.items():
        for theirs, mine in zip(sources, ours[split], strict=True):
            if mine.name != "race":
                assert ids([mine]) == ids([theirs])


def test_a_hub_data_set_is_read_by_name_split_and_subset(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
    rows = [
        {"subset": subset, "qid": subset, "context": "x", "question": "?", "answers": ["x"]}
        for subset in ("DROP", "RACE", "BioASQ")
    ]
    (tmp_path / "repo/data").mkdir(parents=True)
    for split, part in (("train", rows[:1]), ("test", rows)):
        pq.write_table(
            pa.Table.from_pylist(part), tmp_path / f"repo/data/{split}-00000-of-00001.parquet"
        )
    spec = {"hub": "repo", "split": "test", "subset": ["RACE", "DROP"]}
    assert [q.domain for q in from_sources(sources_of(spec, tmp_path))] == ["DROP", "RACE"]
    with pytest.raises(InputError, match="Did you mean 'RACE'"):
        sources_of(spec | {"subset": "RACES"}, tmp_path)
    with pytest.raises(InputError, match="cannot load the data set repo"):
        sources_of(spec | {"split": "dev"}, tmp_path)


def test_the_demo_corpus_is_seeded_typed_and_sound(cli):
    assert list(demo.generate()) == list(demo.generate())
    counts = json.loads(cli("data", "check", "demo", "--json"))
    assert counts["typed"] == counts["labelled"] == counts["questions"] > 3000
    assert counts["repaired"] == counts["no_span"] == counts["leaks"] == 0
    assert counts["splits"]["id_train"].keys().isdisjoint(counts["splits"]["ood_test"])


def test_a_page_in_place_of_a_download_is_tried_again_and_never_kept(
    host, cli, monkeypatch, tmp_path
):
    for name in ("train_5500.label", "TREC_10.label"):
        (host / name).write_bytes(b"LOC:city Where is Lima ?\n")
    (cached := tmp_path / "cache/trec/TREC_10.label").parent.mkdir(parents=True)
    cached.write_text("<html>Sign in</html>")
    pages, real = [b"<html>Busy</html>"], urllib.request.urlopen

    def once_busy(url, timeout):
        (host / "busy").write_bytes(b"".join(pages))
        return real(
            url.rpartition("/")[0] + "/busy" if pages and pages.pop() else url, timeout=timeout
        )

    monkeypatch.setattr(urllib.request, "urlopen", once_busy)
    cli("data", "fetch", "trec")
    assert {file.read_text() for file in cached.parent.iterdir()} == {"LOC:city Where is Lima ?\n"}


def test_a_file_from_mrqas_own_host_must_have_its_published_md5(host, cli, monkeypatch):
    monkeypatch.setattr(suites, "MRQA_URL", os.environ["HARNESS_MRQA_URL"])
    assert "MD5 is not the one that MRQA published" in cli("data", "fetch", "robustqa", expect=2)


def test_a_data_set_that_is_a_script_gets_a_clear_error(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/old.py").write_text("raise SystemExit")
    with pytest.raises(InputError, match=r"cannot load the data set old.*refs/convert/parquet"):
        sources_of({"hub": "old", "split": "train"}, tmp_path)
