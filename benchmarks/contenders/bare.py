"""The floor: no library, no checks, and nothing but the workload."""

import sqlite3
from pathlib import Path

from benchmarks.contender import Contender, Talk
from benchmarks.workload import KEPT, SYSTEM, Turn
from turnstep.adapters.stores.sqlite_file import PAGE_BYTES


class InMemory(Contender):
    name = "bare Python"

    async def conversation(self, id: str) -> Talk:
        messages: list[dict[str, str]] = []

        async def talk(turn: Turn) -> str:
            messages.append({"role": "user", "content": turn.text})
            system = {"role": "system", "content": SYSTEM[turn.phase]}
            reply = self.model.answer([system, *messages])
            messages.append({"role": "assistant", "content": reply})
            del messages[:-KEPT]
            return reply

        return talk


class OnSqlite(InMemory):
    """Commits the message before the model is asked and the reply after, as turnstep does."""

    name = "bare inserts"

    def __init__(self, path: Path, synchronous: str = "full") -> None:
        super().__init__()
        self._db = sqlite3.connect(path, isolation_level=None)
        self.callback(self._db.close)
        self._db.executescript(
            f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA journal_mode = WAL;"
            f"PRAGMA synchronous = {synchronous}; PRAGMA fullfsync = ON;"
            "CREATE TABLE messages (conversation TEXT, role TEXT, content TEXT)"
        )

    async def conversation(self, id: str) -> Talk:
        in_memory = await super().conversation(id)

        async def talk(turn: Turn) -> object:
            self._db.execute("INSERT INTO messages VALUES (?, 'user', ?)", (id, turn.text))
            reply = await in_memory(turn)
            self._db.execute("INSERT INTO messages VALUES (?, 'assistant', ?)", (id, reply))
            return reply

        return talk
