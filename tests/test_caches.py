from duckgrad.caches import BoundedCache


def test_the_item_that_was_used_longest_ago_is_dropped():
    cache = BoundedCache(2)
    assert [cache.put("a", 0), cache.put("b", 1), cache.get("a"), cache.put("c", 2)] == [0, 1, 0, 2]
    assert [cache.get(key) for key in "abc"] == [0, None, 2]


def test_putting_a_key_again_drops_nothing():
    cache = BoundedCache(2)
    for key, item in ("a1", "b2", "a3"):
        cache.put(key, item)
    assert (len(cache), cache.get("a"), cache.get("b")) == (2, "3", "2")
