"""Reading, expanding and refusing study files."""

import pytest

from harness.errors import InputError
from harness.study.load import load_study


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
    given = load("data: theirs", "arms.x.predictions=p-{seed}.json").given
    assert given["arms"]["x"]["predictions"] == str(tmp_path / "elsewhere/p-{seed}.json")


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


def test_an_override_of_a_misspelt_arm_is_refused_but_a_new_arm_is_not():
    study = {"arms": {"low-rate": {}}}
    with pytest.raises(InputError, match="no arm 'lowrate' among low-rate"):
        load_study(study, ["arms.lowrate.train.lr=1e-5"])
    added = load_study(study, ["arms.b.method=baseline", "arms.b.probes=true", "arms.small-mlp={}"])
    assert [arm.info.name for arm in added.arms] == ["low-rate", "b", "small-mlp"]
    with pytest.raises(InputError, match="must be a list"):
        load_study(study, "seeds=2")


OPTIONS = """
from dataclasses import dataclass
from harness.methods import Baseline

class Mine(Baseline):
    name = "mine"
    search_space = {{"{0}": {{"grid": [1, 2]}}}}

    @dataclass(frozen=True)
    class Options:
        {0}: int = 1
"""


def test_a_plug_ins_option_cannot_have_the_name_of_a_studys_key(load, tmp_path):
    (tmp_path / "mine.py").write_text(OPTIONS.format("margin"))
    with pytest.raises(InputError, match="the option name 'margin' is the harness's own"):
        load("plugins: [mine.py]")


def test_a_plug_ins_search_space_can_hold_a_grid(load, tmp_path):
    (tmp_path / "mine.py").write_text(OPTIONS.format("size"))
    found = configs(load("plugins: [mine.py]\narms: {mine: {tune: true}}"))
    assert {name: c.options["size"] for name, c in found.items()} == {
        "mine[size=1]": 1,
        "mine[size=2]": 2,
    }


def test_an_arm_may_be_named_null(load):
    assert list(configs(load("arms: {null: {}, 'null-2': {}, 'null 3': {}}"))) == [
        "null",
        "null-2",
        "null 3",
    ]


def test_tune_keeps_a_range_from_the_top_of_the_study(load):
    study = load("lambda_adv: {uniform: [2, 3]}\narms: {adversarial: {tune: true}}")
    assert study.arms[0].space.ranges()["lambda_adv"].values == (2, 3)


def test_grid_points_with_equal_labels_are_two_arms(load):
    study = load("data: {grid: [{id_train: a, id_val: b}, {id_train: a, ood_val: b}]}")
    assert list(configs(study)) == ["baseline[data=a+b]", "baseline[data=a+b#2]"]
