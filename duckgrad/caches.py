"""A cache that forgets what was used longest ago."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")


class BoundedCache(Generic[Key, Item]):
    """Holds at most `capacity` items.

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

    def __len__(self) -> int:
        return len(self._items)
