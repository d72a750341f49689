"""Reading, expanding and refusing study files."""

import json
import re
import shutil

import jsonschema
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from harness.store.records import content_key
from harness.study.files import parse_yaml, shipped_studies
from harness.study.load import load_study
from harness.study.schema import study_schema
from tests.support import BERT_TINY, ROOT, LocalStudy, write_study


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides):
        (tmp_path / "s.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_study(tmp_path / "s.yaml", overrides)

    return load


def configs(study):
    return {arm.info.name: arm.corners[0] for arm in study.arms}


def test_the_defaults_are_the_recipe_of_the_reports(load):
    found = configs(load("arms: {adversarial: {}, friendly-kl: , maml-mlp: {}}"))
    settings = found["adversarial"].settings
    assert (settings.train.lr, settings.train.batch_size, settings.train.epochs) == (3e-5, 16, 3)
    assert (settings.windows.length, settings.windows.stride) == (384, 128)
    assert found["adversarial"].options["lambda_adv"] == 0.5
    assert found["friendly-kl"].options["lambda_adv"] == 0.3
    assert found["maml-mlp"].settings.head == "mlp"


def test_a_file_saved_on_windows_reads_as_the_clean_one(load):
    study = load(
        b"\xef\xbb\xbftrain: {lr: 3e-5}\r\n\r\narms:\r\n  no:\r\n  2024: {train.lr: 1E-4}\r\n"
    )
    assert {n: c.settings.train.lr for n, c in configs(study).items()} == {"no": 3e-5, "2024": 1e-4}


def test_an_arm_overrides_single_settings_and_set_overrides_the_file(load):
    text = "train: &t {lr: 1, epochs: 2}\narms: {a: {train: {lr: 5}}, v1.0: {train: *t}}"
    found = configs(load(text, "train.epochs=7", "arms.v1.0.train.lr=9e-1", "adapt.kind=none"))
    assert [(c.settings.train.lr, c.settings.train.epochs) for c in found.values()] == [
        (5, 7),
        (0.9, 2),
    ]
    assert found["a"].settings.adapt.kind == "none"


def test_paths_given_with_set_are_relative_to_the_working_directory(load, tmp_path, monkeypatch):
    (tmp_path / "elsewhere/mine").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "elsewhere")
    settings = load("data: theirs", "data=mine").arms[0].corners[0].settings
    assert settings.data == str(tmp_path / "elsewhere/mine")


def test_a_grid_makes_an_arm_for_each_point_that_applies(load):
    study = load(
        """
        arms:
          a:
            method: {grid: [baseline, friendly-kl]}
            lambda_adv: {grid: [0.1, 0.5]}
            lambda_friend: {same_as: lambda_adv}
          b:
            adapt: {kind: {grid: [none, head]}, steps: {grid: [5, 9], when: {adapt.kind: head}}}
        """
    )
    found = configs(study)
    assert list(found) == [
        "a[method=baseline]",
        "a[method=friendly-kl,lambda_adv=0.1]",
        "a[method=friendly-kl,lambda_adv=0.5]",
        "b[adapt.kind=none]",
        "b[adapt.kind=head,adapt.steps=5]",
        "b[adapt.kind=head,adapt.steps=9]",
    ]
    assert found["a[method=friendly-kl,lambda_adv=0.5]"].options["lambda_friend"] == 0.5


@pytest.mark.parametrize(("design", "more"), [("one-at-a-time", []), ("factorial", ["kl+x+y"])])
def test_ablations_change_the_base_arm(design, more, load):
    found = configs(
        load(
            "arms: {kl: {method: friendly-kl, lambda_friend: 0.2}}\n"
            f"ablate: {{base: kl, design: {design}, changes: "
            "{x: {lambda_adv: 0}, y: {method: adversarial}}}"
        )
    )
    assert list(found) == ["kl", "kl+x", "kl+y", *more]
    assert (found["kl+x"].options["lambda_adv"], found["kl+x"].options["lambda_friend"]) == (0, 0.2)
    assert "lambda_friend" not in found["kl+y"].options


def test_tune_searches_the_methods_ranges_and_around_the_rate(load):
    study = load("train: {lr: 3e-4}\narms: {a: {method: friendly-kl, tune: true, lambda_adv: 0}}")
    ranges = study.arms[0].space.ranges()
    assert ranges.keys() == {"train.lr", "lambda_friend"}
    assert ranges["train.lr"].values == pytest.approx((1e-4, 9e-4))
    low, high = ranges["lambda_friend"].values
    assert low < 0.01 < 0.5 < high


BOMB = "a: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {epoch: 3}", "Did you mean 'train.epochs'"),
        ("sedes: 3", "Did you mean 'seeds'"),
        ("batch_size: 3", "Did you mean 'train.batch_size'"),
        ("learning_rate: 1", "Did you mean 'train.lr'"),
        ("adapt: {learning_rate: 1}", "Did you mean 'adapt.lr'"),
        *(
            (f"arms: {{{name}: {{train.lr: 1}}}}", "its name suggests a method")
            for name in ("friendly_kl", "MAML-linear", "adverserial", "adv", "kl2")
        ),
        (
            "train.lr: {grid: [1, 2]}\narms: {a: {train.lr: {grid: [3], when: {head: mlp}}}}",
            "override only a fixed value",
        ),
        ("search: {config: 3}", "Did you mean 'search.configs'"),
        ("arms: {a: {method: adversarial, lamda_adv: 1}}", "arm a.*Did you mean 'lambda_adv'"),
        ("method: friendly_kl", "Did you mean 'friendly-kl'"),
        ("seeds: 1\nseeds: 2", 'line 2: the key "seeds" is given twice'),
        ("train: {lr: 1}\ntrain.lr: 2", "train.lr is given twice"),
        ("train:\n\tlr: 1", "line 2.*not tabs"),
        ("arms: {a: {lambda_adv: 0.1}}", "lambda_adv is not a setting of baseline"),
        ("train: {lr: {log_uniform: [0, 1]}}", "must start above 0"),
        ("train: {lr: {uniform: [2, 1]}}", r"takes two numbers, \[low, high\]"),
        ("train: {batch_size: {uniform: [2, 8]}}", "whole number"),
        ("train: {lr: {grid: [1, -1]}}", "train.lr must be greater than 0"),
        ("train: {lr: [1, 2]}", "write {grid"),
        ("train: {lr: .nan}", "train.lr must be a finite number"),
        ("train: {lr: true}", "train.lr must be a number"),
        ("train: 3", "group of settings"),
        ("train: {lr: {same_as: adapt.lr}}\nadapt: {lr: {same_as: train.lr}}", "each other"),
        ("arms: {a: {seeds: 2}}", "seeds belongs to the whole study"),
        ("arms: {a: {method: maml-linear, head: mlp}}", "always has head: linear"),
        ("arms: {a: {tune: true, start: [{train.lr: 5}]}}", "outside its log_uniform"),
        ("search: {objective: {split: ood_test}}", "nothing is ever chosen on the test split"),
        ("seeds: [1, 2]\nsearch: {seeds: [2]}", "seed 2 is in both"),
        ("seeds: [1, 1]", "twice"),
        ("seeds: 0", "seeds must be a count"),
        ("resources: {gpus: 4}", "resources.gpus must be at most 1"),
        ("reference: bseline", "Did you mean 'baseline'"),
        ("plugins: [absent.py]", "cannot read"),
        ("- a\n- b", "must be a mapping"),
        ("seeds: 9999\ntrain: {lr: {grid: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]}}", "The limits are"),
        (BOMB, "over the limit of 100,000 values"),
        ("a: &a [*a]", "holds itself"),
        ("#" * 300_000, "over the limit of 200,000 bytes"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_study_is_refused_by_name(text, message, load):
    with pytest.raises(InputError, match=rf"s\.yaml.*{message}"):
        load(text)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"windows": {"length": 96, "stride": 90}}, "windows.stride is 90"),
        ({"windows": {"length": 200, "stride": 16}}, "takes at most 130 tokens"),
        ({"method": "adversarial", "train": {"domains": ["forum"]}}, "two training domains"),
        ({"method": "adversarial", "domain_layer": 3}, "has 2 layers"),
        ({"train": {"domains": ["forun"]}}, "Did you mean 'forum'"),
        ({"model": "./no/such/folder"}, "unknown model"),
        ({"data": "nowhere"}, "is not a folder"),
        ({"data": {"train": "x"}}, "Did you mean 'id_train'"),
        ({"resources": {"gpus": 0.5}}, "there is no GPU"),
        ({"resources": {"cpus": 9999}}, "no machine has that many cores"),
    ],
)
@pytest.mark.parametrize("command", ["plan", "run"])
def test_a_study_that_does_not_fit_is_refused_before_training(
    command, changes, message, toy_study, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    assert message in cli(command, write_study(tmp_path, toy_study(**changes)), expect=2)
    assert not (tmp_path / "runs/store/train").exists()


def test_a_condition_sees_the_methods_own_head_and_adaptation(load):
    study = load(
        """
        method: maml-mlp
        head_width: {grid: [8, 64], when: {head: mlp}}
        adapt: {steps: {int: [1, 50], when: {adapt.kind: head}}}
        """
    )
    assert [(arm.info.point, arm.info.searched) for arm in study.arms] == [
        ({"head_width": 8}, True),
        ({"head_width": 64}, True),
    ]


def test_where_a_condition_fails_the_overridden_value_holds(load):
    study = load(
        """
        train.lr: 0.01
        arms:
          a:
            method: {grid: [baseline, adversarial]}
            train.lr: {grid: [0.5], when: {method: adversarial}}
        """
    )
    assert [config.settings.train.lr for config in configs(study).values()] == [0.01, 0.5]


def test_a_grid_behind_two_searched_conditions_keeps_its_points(load):
    study = load(
        """
        head: {choice: [linear, mlp]}
        probes: {choice: [false, true]}
        head_width: {grid: [8, 64], when: {head: mlp, probes: true}}
        """
    )
    assert [arm.info.point for arm in study.arms] == [{"head_width": 8}, {"head_width": 64}]


def test_arms_must_share_their_splits_and_be_able_to_choose(toy_study, toy_files, tmp_path):
    def data(*splits):
        return {split: str(toy_files / "data" / split) for split in ("id_train", *splits)}

    refused = {
        "b would report ood_val": {"arms": {"a": {}, "b": {"data": data("ood_val")}}},
        "a grid or a search needs": {"data": data("ood_test"), "head": {"grid": ["linear", "mlp"]}},
        "cannot change the objective": {
            "data": data("id_val", "ood_train"),
            "adapt": {"lr": {"uniform": [0.1, 0.2]}},
        },
    }
    for message, changes in refused.items():
        with pytest.raises(InputError, match=message):
            LocalStudy(toy_study(**changes), tmp_path)


def test_an_override_of_a_misspelt_arm_is_refused_but_a_new_arm_is_not():
    study = {"arms": {"low-rate": {}}}
    with pytest.raises(InputError, match="no arm 'lowrate' among low-rate"):
        load_study(study, ["arms.lowrate.train.lr=1e-5"])
    added = load_study(study, ["arms.b.method=baseline", "arms.b.probes=true", "arms.small-mlp={}"])
    assert [arm.info.name for arm in added.arms] == ["low-rate", "b", "small-mlp"]
    with pytest.raises(InputError, match="must be a list"):
        load_study(study, "seeds=2")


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


@pytest.mark.parametrize("name", shipped_studies())
def test_each_shipped_study_opens_with_its_command_and_question_and_fits_the_schema(name):
    text = shipped_studies()[name].read_text()
    assert text.startswith(f"# harness run {name}\nquestion: ")
    assert load_study(name).arms
    jsonschema.validate(parse_yaml(text, name), study_schema())


def test_the_published_schema_is_current_and_rejects_a_misspelling(cli):
    schema = json.loads((ROOT / "docs/study.schema.json").read_text())
    assert json.loads(cli("schema")) == schema
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"arms": {"a": {"train": {"epoch": 3}}}}, schema)


EXAMPLES = [
    pytest.param(text, id=f"{page.stem}-{n}")
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    for n, text in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.fixture(scope="module")
def shared_store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.mark.parametrize("text", EXAMPLES)
def test_each_study_in_the_docs_passes_plan(text, cli, tmp_path, shared_store, toy_files):
    (tmp_path / "s.yaml").write_text(text)
    (tmp_path / "group_dro.py").symlink_to(ROOT / "examples/group_dro.py")
    for split in ("id_train", "id_val", "ood_test"):
        (tmp_path / split).symlink_to(toy_files / "data" / split)
    output = cli("plan", "s.yaml", "--store", shared_store, "--set", f"model={BERT_TINY}")
    assert "arms on seeds" in output


def test_init_writes_a_study_that_plans_and_never_overwrites(cli, toy_files, shared_store):
    cli("init", toy_files / "data", "--out", "my study/first.yaml")
    plan = cli(
        "plan", "my study/first.yaml", "--store", shared_store, "--set", f"model={BERT_TINY}"
    )
    assert "adversarial" in plan
    assert "exists already" in cli("init", "--out", "my study/first.yaml", expect=2)


@given(
    st.dictionaries(st.text(), st.dictionaries(st.text(), st.floats(allow_nan=False))), st.randoms()
)
def test_keys_ignore_the_order_of_settings(settings, random):
    def shuffled(mapping):
        return dict(random.sample(list(mapping.items()), len(mapping)))

    assert content_key(shuffled({k: shuffled(v) for k, v in settings.items()})) == content_key(
        settings
    )


@pytest.mark.parametrize("file", sorted(ROOT.glob("results/*.yaml")), ids=lambda file: file.stem)
def test_each_published_study_still_loads_and_has_the_arms_of_its_results(file):
    published = pl.read_parquet(file.with_suffix("") / "runs.parquet").filter(search=False)
    assert {arm.info.name for arm in load_study(file).arms} == set(published["arm"])


def test_the_record_in_the_docs_is_a_trainable_question(cli, tmp_path):
    record = re.search(r"```json\n(.*?)```", (ROOT / "docs/data.md").read_text(), re.DOTALL)[1]
    (tmp_path / "news.jsonl").write_text(record)
    counts = json.loads(cli("data", "check", "news.jsonl", "--json"))
    assert (counts["labelled"], counts["no_span"]) == (1, 0)
