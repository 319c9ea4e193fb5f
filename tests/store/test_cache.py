import sqlite3
import time
from contextlib import closing
from unittest import mock

import pytest

from slopguard.core.model import DAY
from slopguard.store import cache
from slopguard.store.cache import Cache, CacheEntry, cache_info, clear_cache
from slopguard.store.sqlite import uri_of


def put(store, key="key", age=0):
    store.put([("scope", key, CacheEntry(b"value", time.time() - age, "found"))])
    return store


def test_expiry_info_and_clear():
    store = put(put(Cache()), "old", 31 * DAY)
    assert list(store.get("scope", ["key", "old"])) == ["key"]
    assert store.get("other", ["key"]) == {}
    assert cache_info().found == 1
    clear_cache()
    assert cache_info().size == 0


def test_a_damaged_value_or_file_is_replaced():
    store = put(Cache())
    with closing(sqlite3.connect(store.path)) as other, other:
        other.execute("UPDATE entries_1 SET value = x'00'")
    assert store.get("scope", ["key"]) == {}
    store.path.write_bytes(b"rubbish" * 999)
    assert cache_info().problem
    assert put(store).get("scope", ["key"])
    assert len(store.warnings) == 1


def test_a_locked_file_warns_once_and_is_kept(monkeypatch):
    monkeypatch.setattr(cache, "_LOCK_WAIT", 0.01)
    store = put(Cache())
    with closing(sqlite3.connect(store.path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert put(store).get("scope", ["key"]) == {}
    assert len(store.warnings) == 1
    assert Cache().get("scope", ["key"])


def test_an_unwritable_home_warns_once(tmp_path):
    (tmp_path / "file").touch()
    assert len(put(put(Cache(tmp_path / "file/cache.db"))).warnings) == 1


def test_sqlite_accepts_the_address_of_a_network_share(tmp_path):
    """On Linux, //tmp/x is the folder /tmp/x."""
    if tmp_path.drive:
        pytest.skip("needs a share")
    share = mock.Mock(as_uri=lambda: f"file:/{tmp_path.as_uri().removeprefix('file://')}/cache.db")
    with closing(sqlite3.connect(uri_of(share), uri=True)) as connection:
        connection.execute("CREATE TABLE one (value)")
    assert (tmp_path / "cache.db").exists()
