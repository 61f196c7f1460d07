"""Short ways to write to a store and look at what it holds."""

from turnstep.effects import Append, Lease, Receipt, Snapshot


def write(at, *records, id="chat"):
    return Append(id, "nonce", at, records, Lease("worker", "release"))


def full_write(at, text, id="chat"):
    """A write that puts `text` in every table that a conversation has."""
    lease = Lease("worker", "release")
    return Append(id, "nonce", at, (text,), lease, (Receipt("m", at, text),), Snapshot(at, text))


async def records(store, id="chat"):
    return (await store.read(id, 0, 10_000)).unwrap().records


def problem(result, kind):
    """The message of a failure, which must be of this kind."""
    assert result.failure().kind == kind, result
    return result.failure().message
