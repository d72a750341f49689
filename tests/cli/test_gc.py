"""`harness gc`."""

from tests.support import LocalStudy, write_study


def test_a_run_stays_finished_if_making_its_weights_again_is_cut_short(
    finished, toy_study, cli, tmp_path
):
    finished()
    cli("gc", "--yes")
    LocalStudy(toy_study(), tmp_path / "runs", weights=True).run(stop_at=("train", 1))
    assert LocalStudy(toy_study(), tmp_path / "runs").scheduler.finished


OWN_FILES = (
    "scratch/notes.txt",
    "train/my-run/model.safetensors",
    "checkpoint/a/b.pt",
    "locks/keys",
)


def own_files(folder):
    for name in OWN_FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("Mine")


def test_a_folder_of_other_files_is_no_store(toy_study, cli, tmp_path):
    own_files(tmp_path / "work")
    study = write_study(tmp_path, toy_study())
    for command in ("plan", "run"):
        assert "is not a store, and is not empty" in cli(
            command, study, "--store", "work", expect=2
        )
    assert "there is no store" in cli("gc", "--store", "work", "--yes", expect=2)
    assert len([path for path in (tmp_path / "work").rglob("*") if path.is_file()]) == len(
        OWN_FILES
    )


def test_gc_deletes_only_what_the_store_wrote(finished, cli, tmp_path):
    finished()
    own_files(store := tmp_path / "runs/store")
    (left := store / f"scratch/train-{'0' * 24}-a1b2c3_d/weights.safetensors").parent.mkdir()
    left.touch()
    cli("gc", "--yes", "--unfinished")
    assert [(store / name).read_text() for name in OWN_FILES] == ["Mine"] * len(OWN_FILES)
    assert not list(store.glob("[tas]*/**/weights.safetensors"))
