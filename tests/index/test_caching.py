from slopguard.index.caching import IndexCache
from slopguard.index.discovery import Index
from slopguard.store.cache import Cache


def test_the_later_of_two_answers_in_one_batch_is_kept():
    index, stored = Index("https://index.test/simple/", "index.test"), IndexCache(Cache())
    stored.add(index, "project", "alpha", b"earlier")
    stored.add(index, "project", "alpha", b"later")
    stored.save()
    assert stored.get_one(index, "project", "alpha").value == b"later"
