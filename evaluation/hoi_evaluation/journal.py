"""Keeps each picture's result on disk, so that a killed run goes on where it was."""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from .found import Packed

Sight = dict[str, Packed]


class Journal:
    """Each process writes a file of its own, and reads those of all."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._earlier = []
        for file in folder.glob("*.db"):
            with suppress(sqlite3.Error):
                database = sqlite3.connect(file)
                self._earlier.append(
                    (database, {key for (key,) in database.execute("SELECT key FROM sights")})
                )
        self._own = sqlite3.connect(folder / f"{os.urandom(8).hex()}.db", isolation_level=None)
        self._own.executescript(
            "PRAGMA synchronous = OFF; CREATE TABLE sights (key TEXT PRIMARY KEY, sight BLOB)"
        )

    def get(self, key: str) -> Sight | None:
        for database, keys in self._earlier:
            if key in keys:
                (blob,) = database.execute("SELECT sight FROM sights WHERE key = ?", [key]).fetchone()
                return {
                    name: Packed(np.frombuffer(rows).reshape(-1, 6), np.frombuffer(links).reshape(-1, 3))
                    for name, (rows, links) in msgspec.msgpack.decode(blob).items()
                }
        return None

    def put(self, key: str, sight: Sight) -> None:
        blob = msgspec.msgpack.encode(
            {name: [part.tobytes() for part in pack] for name, pack in sight.items()}
        )
        self._own.execute("INSERT OR REPLACE INTO sights VALUES (?, ?)", [key, blob])

    def close(self) -> None:
        for database in (self._own, *(database for database, _ in self._earlier)):
            database.close()
