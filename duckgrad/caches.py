"""Caches that take no lock."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")


class BoundedCache(Generic[Key, Item]):
    """Holds at most `capacity` items, and forgets what was used longest ago.

    It is for items that are not a pure function of their key; `functools.lru_cache` serves those.
    Threads may share it. It takes no lock, so a fork cannot copy one that is held.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._items: OrderedDict[Key, Item] = OrderedDict()

    def get(self, key: Key) -> Item | None:
        """Return the item under `key` and mark it as just used, or return None."""
        if (item := self._items.pop(key, None)) is not None:
            self._items[key] = item
        return item

    def put(self, key: Key, item: Item) -> Item:
        """Store `item` under `key`, drop the stalest item if the cache is full, and return it."""
        self._items.pop(key, None)
        self._items[key] = item
        if len(self._items) > self.capacity:
            self._items.popitem(last=False)
        return item

    def discard(self, key: Key) -> Item | None:
        """Remove and return the item under `key`, if there is one."""
        return self._items.pop(key, None)

    def __len__(self) -> int:
        return len(self._items)


class computed_once(Generic[Item]):
    """`functools.cached_property` without the lock that it has in Python 3.11.

    All instances share that lock, so a fork may copy it while another thread holds it.
    """

    def __init__(self, method: Callable[[Any], Item]) -> None:
        self._method, self.__doc__ = method, method.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Item:
        if instance is None:
            return self  # type: ignore[return-value]
        found: Item = vars(instance).setdefault(self._method.__name__, self._method(instance))
        return found
