"""The store's folder, and its keys."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from harness.store.records import content_key
from harness.store.store import Store


def test_a_store_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "format.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        Store(tmp_path).create()


@given(
    st.dictionaries(st.text(), st.dictionaries(st.text(), st.floats(allow_nan=False))), st.randoms()
)
def test_keys_ignore_the_order_of_settings(settings, random):
    def shuffled(mapping):
        return dict(random.sample(list(mapping.items()), len(mapping)))

    assert content_key(shuffled({k: shuffled(v) for k, v in settings.items()})) == content_key(
        settings
    )


def test_a_short_outage_of_a_remote_store_is_outlasted(tmp_path, monkeypatch):
    store, pauses = Store(tmp_path).create(), []
    store.is_remote, read_once = True, store.read_once
    monkeypatch.setattr("harness.store.store.time.sleep", pauses.append)

    def flaky(inside):
        if sum(pauses) < 6:
            raise OSError("AWS Error NETWORK_CONNECTION during GetObject operation")
        return read_once(inside)

    store.read_once = flaky
    assert store.read("format.json") == b'{"format": 1}'
    assert pauses == [1, 2, 4]
