"""From `data` to each split's files."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from harness.data.sources import sources_of, split_sources
from harness.errors import InputError


@pytest.mark.parametrize(
    ("split", "name"),
    [
        ("ood_test", "ood-test"),
        ("ood_test", "Final test"),
        ("ood_train", "train_ood"),
        ("ood_test", "oodtest"),
        ("ood_val", "ood_dev"),
        ("id_val", "id_val.csv"),
    ],
)
def test_a_misnamed_split_is_not_left_out_in_silence(split, name, own_data, cli):
    (own_data / split).rename(own_data / name)
    assert f"If it is {split}," in cli("data", "check", own_data, expect=2)


def test_other_things_may_lie_beside_the_splits_but_no_split_twice(own_data, cli):
    shutil.rmtree(own_data / "ood_train")
    for name in ("raw", "runs", "id_train_old", "ood_test_old", "indomain_test"):
        (own_data / name).mkdir()
    for name in ("train.py", "domains.txt", "id_train.zip"):
        (own_data / name).touch()
    cli("data", "check", own_data)
    (own_data / "indomain_train").mkdir()
    assert "name the same split" in cli("data", "check", own_data, expect=2)


def domains_of(folder):
    return [source.name for source in sources_of(str(folder), Path())]


def test_a_subfolder_or_numbered_shards_are_one_domain(own_data):
    folder = own_data / "id_train"
    (folder / "forum/part 2").mkdir(parents=True)
    shutil.copy(folder / "forum.jsonl", folder / "forum/part 2/b.jsonl")
    (folder / "forum.jsonl").rename(folder / "forum/a.jsonl")
    (folder / "almanac.jsonl").rename(folder / "almanac-00000-of-00002.jsonl")
    with pytest.raises(InputError, match="almanac has only 1 of its 2 shards"):
        domains_of(folder)
    for name in ("almanac-00001-of-00002.jsonl", "part-10.csv", "part-2.csv", "forum/_SUCCESS"):
        (folder / name).touch()
    assert domains_of(folder) == [
        "almanac",
        "almanac",
        "forum",
        "forum",
        "newswire",
        "part",
        "part",
    ]
    assert sources_of(str(folder), Path())[-1].path.name == "part-10.csv"


def test_a_partitioned_data_set_keeps_its_columns(cli, tmp_path):
    rows = [
        {"context": "x", "question": q, "answer": "x", "domain": q, "lang": "de"}
        for q in ("a b", "c")
    ]
    pd.DataFrame(rows).to_parquet(tmp_path / "test.parquet", partition_cols=["domain", "lang"])
    assert json.loads(cli("data", "check", ".", "--json"))["languages"] == {"a b": "de", "c": "de"}


@pytest.mark.parametrize(
    "name", ["forum.jsonl~", "forum.jsonl.bak", "forum.bak", "forum.old.jsonl"]
)
def test_a_backup_is_ignored_with_a_note(name, own_data, capsys):
    shutil.copy(own_data / "id_train/forum.jsonl", own_data / "id_train" / name)
    assert domains_of(own_data / "id_train") == ["almanac", "forum", "newswire"]
    assert f"{name} looks like a backup" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["forum (1).jsonl", "forum - Copy.jsonl", "forum copy.jsonl"])
def test_a_file_managers_copy_is_refused(name, own_data, cli):
    shutil.copy(own_data / "id_train/forum.jsonl", own_data / "id_train" / name)
    assert "looks like a copy of forum" in cli("data", "check", own_data, expect=2)


@pytest.mark.parametrize("link", ["id_train/lost.jsonl", "ood_test"])
def test_a_dangling_link_is_refused(link, own_data, cli):
    shutil.rmtree(own_data / "ood_test")
    (own_data / link).symlink_to("nowhere")
    assert "a link to nowhere, which does not exist" in cli("data", "check", own_data, expect=2)


def test_a_folder_named_like_a_suite_is_ambiguous(own_data, cli, tmp_path):
    own_data.rename(tmp_path / "demo")
    (tmp_path / "s.yaml").write_text("data: demo")
    for command in (
        ["data", "check", "demo"],
        ["init", "demo"],
        ["plan", "demo", "--set", "data=demo"],
    ):
        assert "both a built-in suite and the folder" in cli(*command, expect=2)
    with pytest.raises(InputError, match="both a built-in suite"):
        split_sources("demo", tmp_path)
    assert json.loads(cli("data", "check", "./demo", "--json"))["questions"] < 1000
