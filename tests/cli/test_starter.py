"""`harness init`."""

from tests.support import BERT_TINY


def test_init_writes_a_study_that_plans_and_never_overwrites(cli, toy_files, shared_store):
    cli("init", toy_files / "data", "--out", "my study/first.yaml")
    plan = cli(
        "plan", "my study/first.yaml", "--store", shared_store, "--set", f"model={BERT_TINY}"
    )
    assert "adversarial" in plan
    assert "exists already" in cli("init", "--out", "my study/first.yaml", expect=2)
