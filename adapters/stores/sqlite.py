"""A store in one SQLite file, which the processes of one machine may share."""

import os
import time
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import Literal

from returns.result import Failure, Success

from turnstep.adapters.errors import SetupError
from turnstep.adapters.stores import schema
from turnstep.adapters.stores.outcomes import (
    CONFLICT,
    OK,
    Outcome,
    lease_after,
    lease_refusal,
    unavailable,
)
from turnstep.adapters.stores.sqlite_file import SEQ_BITS, connect
from turnstep.adapters.stores.sqlite_runner import Runner
from turnstep.effects import Append, Listing, Page, Receipt, Snapshot

__all__ = ["SqliteStore"]

LOCK_TIMEOUT_SECONDS = 30.0
# Short, because this store's other calls queue behind an erase that waits for a reader to finish.
READER_TIMEOUT_SECONDS = 3.0


class SqliteStore:
    """Journals in the file at `path`.

    `synchronous="normal"` gives up the latest writes on power loss, for speed. A call gives up
    once it has waited `lock_timeout` seconds for another connection's lock.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        create: bool = True,
        synchronous: Literal["full", "normal"] = "full",
        lock_timeout: float = LOCK_TIMEOUT_SECONDS,
    ) -> None:
        if synchronous not in ("full", "normal"):
            raise SetupError(f'synchronous is "full" or "normal", not {synchronous!r}.')
        self._path = Path(os.path.realpath(os.path.expanduser(path)))
        self._lock_timeout = lock_timeout
        opener = partial(connect, self._path, create=create, synchronous=synchronous)
        self._runner = Runner(self._path, opener, lock_timeout)

    def __repr__(self) -> str:
        return f"SqliteStore({str(self._path)!r})"

    async def append(self, write: Append) -> Outcome[None]:
        return await self._runner.run(partial(_append, write))

    async def read(self, conversation_id: str, start: int, limit: int) -> Outcome[Page | None]:
        return await self._runner.run(partial(_read, self._path, conversation_id, start, limit))

    async def snapshot(self, conversation_id: str) -> Outcome[Snapshot | None]:
        return await self._runner.run(partial(_snapshot, conversation_id))

    async def receipt(self, conversation_id: str, message_id: str) -> Outcome[Receipt | None]:
        return await self._runner.run(partial(_receipt, conversation_id, message_id))

    async def put_spec(self, fingerprint: str, spec: str) -> Outcome[None]:
        return await self._runner.run(partial(_put_spec, fingerprint, spec))

    async def get_spec(self, fingerprint: str) -> Outcome[str | None]:
        return await self._runner.run(partial(_get_spec, fingerprint))

    async def conversations(self, after: str, limit: int) -> Outcome[tuple[Listing, ...]]:
        return await self._runner.run(partial(_conversations, after, limit))

    async def erase(self, conversation_id: str) -> Outcome[bool]:
        """Delete the conversation, then rewrite the file and empty its log.

        The last two happen even if it is not there, so that a second erase finishes the first.
        """
        run = self._runner.run_in_thread
        deleted = await run(partial(_delete, conversation_id), self._lock_timeout)
        if isinstance(deleted, Failure):
            return deleted
        scrubbed = await run(_rewrite_file, self._lock_timeout)
        if isinstance(scrubbed, Success):
            scrubbed = await run(_empty_log, min(self._lock_timeout, READER_TIMEOUT_SECONDS))
        if isinstance(scrubbed, Failure):
            return unavailable(
                "The erase could not finish: the conversation is gone, but its text may still be "
                f"in the store's files. {scrubbed.failure().message} Then erase it again."
            )
        return deleted

    async def aclose(self) -> None:
        await self._runner.aclose()


def _append(write: Append, db: Connection) -> Outcome[None]:
    with db:
        db.execute("BEGIN IMMEDIATE")
        now = time.time()
        row = db.execute(
            "SELECT key, nonce, length, updated, holder, expires"
            " FROM turnstep_conversations WHERE id = ?",
            (write.conversation_id,),
        ).fetchone()
        key, nonce, length, updated, holder, expires = row or (None, write.nonce, 0, now, None, 0.0)
        if nonce != write.nonce or length != write.at:
            return CONFLICT
        if (refusal := lease_refusal(write.lease, holder, expires, now)) is not None:
            return refusal
        head = (
            length + len(write.records),
            now if write.records else updated,
            *lease_after(write.lease, holder, expires, now),
        )
        if key is None:
            db.execute(
                "INSERT INTO turnstep_conversations (length, updated, holder, expires, id, nonce)"
                " VALUES (?, ?, ?, ?, ?, ?)",
                (*head, write.conversation_id, nonce),
            )
            key = int(db.execute("SELECT last_insert_rowid()").fetchone()[0])
        else:
            db.execute(
                "UPDATE turnstep_conversations"
                " SET length = ?, updated = ?, holder = ?, expires = ? WHERE key = ?",
                (*head, key),
            )
        _insert_contents(write, key, db)
    return OK


def _insert_contents(write: Append, key: int, db: Connection) -> None:
    db.executemany(
        "INSERT INTO turnstep_records VALUES (?, ?)",
        enumerate(write.records, (key << SEQ_BITS) + write.at),
    )
    for receipt in write.receipts:
        db.execute(
            "INSERT INTO turnstep_receipts VALUES (?, ?, ?, ?)"
            " ON CONFLICT (conversation, message_id)"
            " DO UPDATE SET seq = excluded.seq, answer = excluded.answer",
            (key, receipt.message_id, receipt.seq, receipt.answer),
        )
    if write.snapshot is not None:
        db.execute(
            "INSERT OR REPLACE INTO turnstep_snapshots VALUES (?, ?, ?)",
            (key, write.snapshot.seq, write.snapshot.state),
        )


def _read(path: Path, id: str, start: int, limit: int, db: Connection) -> Outcome[Page | None]:
    with db:
        db.execute("BEGIN")
        row = db.execute(
            "SELECT key, nonce, length FROM turnstep_conversations WHERE id = ?", (id,)
        ).fetchone()
        if row is None:
            return OK
        key, nonce, length = row
        first = key << SEQ_BITS
        rows = db.execute(
            "SELECT record FROM turnstep_records"
            " WHERE position >= ? AND position < ? ORDER BY position",
            (first + min(start, length), first + min(start + limit, length)),
        ).fetchall()
    schema.check_page(str(path), len(rows), length, start, limit)
    return Success(Page(nonce, length, tuple(record for (record,) in rows)))


def _snapshot(id: str, db: Connection) -> Outcome[Snapshot | None]:
    row = db.execute(
        "SELECT seq, state FROM turnstep_snapshots"
        " JOIN turnstep_conversations ON key = conversation WHERE id = ?",
        (id,),
    ).fetchone()
    return OK if row is None else Success(Snapshot(*row))


def _receipt(id: str, message_id: str, db: Connection) -> Outcome[Receipt | None]:
    row = db.execute(
        "SELECT message_id, seq, answer FROM turnstep_receipts"
        " JOIN turnstep_conversations ON key = conversation WHERE id = ? AND message_id = ?",
        (id, message_id),
    ).fetchone()
    return OK if row is None else Success(Receipt(*row))


def _put_spec(fingerprint: str, spec: str, db: Connection) -> Outcome[None]:
    db.execute("INSERT OR IGNORE INTO turnstep_specs VALUES (?, ?)", (fingerprint, spec))
    return OK


def _get_spec(fingerprint: str, db: Connection) -> Outcome[str | None]:
    row = db.execute(
        "SELECT spec FROM turnstep_specs WHERE fingerprint = ?", (fingerprint,)
    ).fetchone()
    return OK if row is None else Success(row[0])


def _conversations(after: str, limit: int, db: Connection) -> Outcome[tuple[Listing, ...]]:
    rows = db.execute(
        "SELECT id, length, updated, holder IS NOT NULL AND expires <= ?"
        " FROM turnstep_conversations WHERE id > ? ORDER BY id LIMIT ?",
        (time.time(), after, limit),
    )
    return Success(
        tuple(Listing(id, length, updated, bool(stalled)) for id, length, updated, stalled in rows)
    )


def _delete(id: str, db: Connection) -> Outcome[bool]:
    with db:
        db.execute("BEGIN IMMEDIATE")
        row = db.execute("SELECT key FROM turnstep_conversations WHERE id = ?", (id,)).fetchone()
        if row is None:
            return Success(False)
        (key,) = row
        db.execute(
            "DELETE FROM turnstep_records WHERE position >= ? AND position < ?",
            (key << SEQ_BITS, (key + 1) << SEQ_BITS),
        )
        db.execute("DELETE FROM turnstep_receipts WHERE conversation = ?", row)
        db.execute("DELETE FROM turnstep_snapshots WHERE conversation = ?", row)
        db.execute("DELETE FROM turnstep_conversations WHERE key = ?", row)
    return Success(True)


def _rewrite_file(db: Connection) -> Outcome[None]:
    # `secure_delete` is not enough: it misses the copies that rows leave behind in a page's
    # unused space when SQLite moves them to another page.
    db.execute("VACUUM")
    return OK


def _empty_log(db: Connection) -> Outcome[None] | None:
    blocked, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return None if blocked else OK
