"""Works on the newest item, and never on a queue."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class NewestOnly(Generic[Item]):
    """Calls `work` in a thread of its own. An item that is still waiting when the next comes is dropped."""

    def __init__(self, work: Callable[[Item], None]) -> None:
        self._work = work
        self._waiting: Item | None = None
        self._stopping = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="hoi-inference")
        self._thread.start()

    def offer(self, item: Item) -> None:
        with self._changed:
            self._waiting = item
            self._changed.notify()

    def stop(self) -> None:
        """Return once the item in hand is finished."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while (item := self._take()) is not None:
            self._work(item)

    def _take(self) -> Item | None:
        with self._changed:
            self._changed.wait_for(lambda: self._stopping or self._waiting is not None)
            item, self._waiting = self._waiting, None
            return None if self._stopping else item
