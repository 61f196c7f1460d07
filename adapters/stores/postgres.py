"""A store in a PostgreSQL database, which the workers of many machines may share."""

from functools import partial

from returns.result import Success

from turnstep.adapters.errors import SetupError, missing_extra

try:
    import psycopg_pool  # noqa: F401
    from psycopg import Connection
except ImportError as error:
    raise missing_extra("postgres", "A PostgreSQL store") from error

from turnstep.adapters.stores import schema
from turnstep.adapters.stores.outcomes import CONFLICT, HELD, OK, Outcome
from turnstep.adapters.stores.postgres_database import parse_url
from turnstep.adapters.stores.postgres_runner import Runner
from turnstep.effects import Append, Listing, Page, Receipt, Snapshot

__all__ = ["PostgresStore"]


class PostgresStore:
    """Journals in the database at `url`, in tables whose names start with `turnstep_`.

    It keeps at most `connections` open. A call gives up after `timeout` seconds.
    """

    def __init__(
        self, url: str, *, create: bool = True, connections: int = 10, timeout: float = 30.0
    ) -> None:
        if connections < 1 or timeout <= 0:
            raise SetupError("A PostgresStore needs connections and timeout to be above 0.")
        self._runner = Runner(parse_url(url), create, connections, timeout)

    def __repr__(self) -> str:
        return f"<PostgresStore: {self._runner.name}>"

    async def append(self, write: Append) -> Outcome[None]:
        return await self._runner.run(partial(_append, write))

    async def read(self, conversation_id: str, start: int, limit: int) -> Outcome[Page | None]:
        name = self._runner.name
        return await self._runner.run(partial(_read, name, conversation_id, start, limit))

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
        return await self._runner.run(partial(_erase, conversation_id))

    async def aclose(self) -> None:
        await self._runner.aclose()


# One statement, and so one round trip: no lock is held while the server waits for a worker.
# It is `lease_refusal` and `lease_after` in SQL. Unless `head` gives a row, nothing is written.
_APPEND = """
WITH advanced AS (
    UPDATE turnstep_conversations SET
        length = %(length)s,
        updated = CASE WHEN length = %(length)s THEN updated ELSE now() END,
        holder = CASE WHEN %(guest)s THEN holder ELSE %(holder)s END,
        expires = CASE WHEN %(guest)s THEN expires
                  ELSE clock_timestamp() + make_interval(secs => %(seconds)s) END
    WHERE id = %(id)s AND nonce = %(nonce)s AND length = %(at)s
        AND %(guest)s = coalesce(holder <> %(owner)s AND expires > clock_timestamp(), false)
    RETURNING key
), created AS (
    INSERT INTO turnstep_conversations (id, nonce, length, updated, holder, expires)
    SELECT %(id)s, %(nonce)s, %(length)s, now(), %(holder)s,
        clock_timestamp() + make_interval(secs => %(seconds)s)
    WHERE %(at)s = 0 AND NOT %(guest)s AND NOT EXISTS (TABLE advanced)
    ON CONFLICT (id) DO NOTHING
    RETURNING key
), head AS (
    TABLE advanced UNION ALL TABLE created
), records AS (
    INSERT INTO turnstep_records
    SELECT key, %(at)s + place - 1, record
    FROM head, unnest(%(records)s::text[]) WITH ORDINALITY AS given (record, place)
), receipts AS (
    INSERT INTO turnstep_receipts
    SELECT * FROM head, unnest(%(messages)s::text[], %(seqs)s::bigint[], %(answers)s::text[])
    ON CONFLICT (conversation, message_id)
    DO UPDATE SET seq = excluded.seq, answer = excluded.answer
), snapshot AS (
    INSERT INTO turnstep_snapshots
    SELECT key, %(state_seq)s::bigint, %(state)s::text FROM head WHERE %(state)s::text IS NOT NULL
    ON CONFLICT (conversation) DO UPDATE SET seq = excluded.seq, state = excluded.state
)
TABLE head
"""


def _append(write: Append, db: Connection) -> Outcome[None]:
    lease, snapshot = write.lease, write.snapshot
    receipts = {receipt.message_id: receipt for receipt in write.receipts}
    values = {
        "id": write.conversation_id,
        "nonce": write.nonce,
        "at": write.at,
        "length": write.at + len(write.records),
        "owner": lease.owner,
        "guest": lease.mode == "guest",
        "holder": lease.owner if lease.mode == "hold" else None,
        "seconds": float(lease.seconds),
        "records": list(write.records),
        "messages": list(receipts),
        "seqs": [receipt.seq for receipt in receipts.values()],
        "answers": [receipt.answer for receipt in receipts.values()],
        "state_seq": snapshot and snapshot.seq,
        "state": snapshot and snapshot.state,
    }
    if db.execute(_APPEND, values).rowcount:
        return OK
    if lease.mode == "guest":
        return CONFLICT
    up_to_date = db.execute(
        "SELECT FROM turnstep_conversations"
        " WHERE id = %(id)s AND nonce = %(nonce)s AND length = %(at)s",
        values,
    ).rowcount
    return HELD if up_to_date else CONFLICT


def _read(name: str, id: str, start: int, limit: int, db: Connection) -> Outcome[Page | None]:
    row = db.execute(
        "SELECT nonce, length, ARRAY("
        "  SELECT record FROM turnstep_records"
        "  WHERE conversation = key AND seq >= %s AND seq < %s ORDER BY seq"
        ") FROM turnstep_conversations WHERE id = %s",
        (start, start + limit, id),
        binary=True,
    ).fetchone()
    if row is None:
        return OK
    nonce, length, records = row
    schema.check_page(name, len(records), length, start, limit)
    return Success(Page(nonce, length, tuple(records)))


def _snapshot(id: str, db: Connection) -> Outcome[Snapshot | None]:
    row = db.execute(
        "SELECT seq, state FROM turnstep_snapshots"
        " JOIN turnstep_conversations ON key = conversation WHERE id = %s",
        (id,),
    ).fetchone()
    return OK if row is None else Success(Snapshot(*row))


def _receipt(id: str, message_id: str, db: Connection) -> Outcome[Receipt | None]:
    row = db.execute(
        "SELECT message_id, seq, answer FROM turnstep_receipts"
        " JOIN turnstep_conversations ON key = conversation WHERE id = %s AND message_id = %s",
        (id, message_id),
    ).fetchone()
    return OK if row is None else Success(Receipt(*row))


def _put_spec(fingerprint: str, spec: str, db: Connection) -> Outcome[None]:
    db.execute(
        "INSERT INTO turnstep_specs VALUES (%s, %s) ON CONFLICT DO NOTHING", (fingerprint, spec)
    )
    return OK


def _get_spec(fingerprint: str, db: Connection) -> Outcome[str | None]:
    row = db.execute(
        "SELECT spec FROM turnstep_specs WHERE fingerprint = %s", (fingerprint,)
    ).fetchone()
    return OK if row is None else Success(row[0])


def _conversations(after: str, limit: int, db: Connection) -> Outcome[tuple[Listing, ...]]:
    rows = db.execute(
        "SELECT id, length, date_part('epoch', updated), holder IS NOT NULL AND expires <= now()"
        " FROM turnstep_conversations WHERE id > %s ORDER BY id LIMIT %s",
        (after, limit),
    )
    return Success(tuple(Listing(*row) for row in rows))


def _erase(id: str, db: Connection) -> Outcome[bool]:
    deleted = db.execute("DELETE FROM turnstep_conversations WHERE id = %s", (id,))
    return Success(deleted.rowcount > 0)
