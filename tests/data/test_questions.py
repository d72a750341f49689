"""A split's stored questions."""

from tests.support import read_split


def test_relation_extraction_leaks_are_found(real_data, tmp_path):
    train, val, test = (
        read_split(real_data / f"small/oodomain_{name}/relation_extraction", tmp_path / name)[0]
        for name in ("train", "val", "test")
    )
    assert len(test.leaked([train])) >= 64
    assert len(test.leaked([val])) >= 59
