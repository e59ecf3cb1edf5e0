"""Versioned objects and their changes. An object becomes text only when it is sent."""

import bisect
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

Key = tuple[str, str]
"""Namespace and name."""
Render = Callable[[int], str]
"""From a resourceVersion to JSON."""


class Entry(NamedTuple):
    version: int
    render: Render
    fields: Mapping[str, str]
    """What a field selector may ask for."""


class Change(NamedTuple):
    version: int
    key: Key
    before: Entry | None
    after: Entry | None


@dataclass
class Collection:
    entries: dict[Key, Entry] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)


@dataclass(eq=False)
class Watch:
    collection: Collection
    since: int
    sent: int
    """How many of the collection's changes it is done with."""


class Store:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.version = 1
        self.oldest_version = 0
        self.collections: defaultdict[str, Collection] = defaultdict(Collection)
        self.watches: set[Watch] = set()

    def get(self, plural: str, key: Key) -> Entry | None:
        return self.collections[plural].entries.get(key)

    def put(self, plural: str, key: Key, render: Render, fields: Mapping[str, str] = {}) -> Entry:
        with self.lock:
            self.version += 1
            collection, entry = self.collections[plural], Entry(self.version, render, fields)
            collection.changes.append(Change(self.version, key, self.get(plural, key), entry))
            collection.entries[key] = entry
            return entry

    def delete(self, plural: str, key: Key) -> None:
        with self.lock:
            self.version += 1
            collection = self.collections[plural]
            collection.changes.append(Change(self.version, key, collection.entries.pop(key), None))

    def snapshot(self, plural: str) -> tuple[int, list[tuple[Key, Entry]]]:
        with self.lock:
            return self.version, list(self.collections[plural].entries.items())

    @contextmanager
    def watch(self, plural: str, since: int) -> Iterator[Watch]:
        with self.lock:
            collection = self.collections[plural]
            seen = bisect.bisect(collection.changes, since, key=lambda change: change.version)
            watch = Watch(collection, since, seen)
            self.watches.add(watch)
        try:
            yield watch
        finally:
            with self.lock:
                self.watches.remove(watch)

    def expire(self) -> None:
        """End every watch with 410 Gone, so that its client has to list again."""
        with self.lock:
            self.version += 1
            self.oldest_version = self.version

    def watches_up_to_date(self) -> int:
        with self.lock:
            current = (watch for watch in self.watches if watch.since >= self.oldest_version)
            return sum(watch.sent == len(watch.collection.changes) for watch in current)
