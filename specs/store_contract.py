"""What every store must do, as tests that you can run on a store of your own."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import TypeAlias, TypeVar

import pytest
from msgspec.structs import replace
from returns.result import Failure, Result

from turnstep.effects import Append, Lease, Page, Receipt, Snapshot, Store, StoreProblem

__all__ = ["StoreContract"]

_T = TypeVar("_T")
_Rule: TypeAlias = Callable[[Store, Store], Awaitable[None]]
"""Given two workers' stores on the same empty storage, it raises AssertionError or returns."""

_RULES: list[_Rule] = []

_FREE = Lease("ann", "release")
_HOLD = Lease("ann", "hold", 60)
_BRIEF = Lease("ann", "hold", 0.02)
_RIVAL = Lease("bob", "hold", 60)
_GUEST = Lease("bob", "guest")
_PAST_BRIEF_SECONDS = 0.1
_CLOCK_SKEW_SECONDS = 300

_AWKWARD = (
    '{"b": 1,  "a": 1.0, "nul": "\\u0000"}',
    "'; -- %s ? {a,b} \\ \" \r\n\t ",
    "\ufeffé e\u0301 中 🙂",
    "NULL",
    "007",
)


def _rule(rule: _Rule) -> _Rule:
    _RULES.append(rule)
    return rule


def _expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise AssertionError(f"{what}: expected {wanted!r:.300}, but got {found!r:.300}")


async def _value(call: Awaitable[Result[_T, StoreProblem]]) -> _T:
    result = await call
    if isinstance(result, Failure):
        raise AssertionError(f"The store refused a valid call: {result.failure()}")
    return result.unwrap()


def _write(at: int, *records: str, lease: Lease = _FREE, id: str = "chat") -> Append:
    return Append(id, "nonce", at, records, lease)


def _full_write(at: int, text: str, lease: Lease = _FREE, id: str = "chat") -> Append:
    """A write with `text` as its record, its snapshot and the answer to the message "m"."""
    return Append(id, "nonce", at, (text,), lease, (Receipt("m", at, text),), Snapshot(at, text))


async def _verdict(store: Store, write: Append) -> str:
    result = await store.append(write)
    return result.failure().kind if isinstance(result, Failure) else "accepted"


async def _accept(store: Store, *writes: Append) -> None:
    for write in writes:
        _expect(await _verdict(store, write), "accepted", f"{write!r:.300}")


async def _refuse(store: Store, write: Append, kind: str) -> None:
    before = await _contents(store, write.conversation_id)
    _expect(await _verdict(store, write), kind, repr(write))
    _expect(await _contents(store, write.conversation_id), before, "After a refused append")


async def _contents(store: Store, id: str = "chat") -> tuple[object, ...]:
    page = await _value(store.read(id, 0, 100))
    receipt, snapshot = await _value(store.receipt(id, "m")), await _value(store.snapshot(id))
    return page and page.records, receipt, snapshot


def _contents_of(write: Append) -> tuple[object, ...]:
    return write.records, *write.receipts, write.snapshot


@_rule
async def what_is_unknown_is_none(a: Store, b: Store) -> None:
    _expect(await _contents(a), (None, None, None), "An unknown conversation")
    _expect(await _value(a.get_spec("f")), None, "An unknown spec")
    _expect(await _value(a.conversations("", 10)), (), "The list of an empty store")


@_rule
async def records_are_read_in_order_and_in_pages(a: Store, b: Store) -> None:
    records = tuple(f"record {n}" for n in range(300))
    await _accept(a, _write(0, *records[:2]), _write(0, "other", id="chat2"))
    await _accept(b, _write(2, *records[2:]))
    for start, limit in [(0, 1000), (0, 0), (9, 3), (299, 5), (300, 5), (999, 5)]:
        wanted = Page("nonce", 300, records[start : start + limit])
        _expect(await _value(a.read("chat", start, limit)), wanted, f"read({start}, {limit})")


@_rule
async def text_comes_back_as_it_was_given(a: Store, b: Store) -> None:
    for number, text in enumerate([*_AWKWARD, "", "long é" * 400_000]):
        write = _full_write(0, text, id=f"chat{number}")
        await _accept(a, write)
        await _value(a.put_spec(f"f{number}", text))
        _expect(await _contents(b, write.conversation_id), _contents_of(write), "Stored text")
        _expect(await _value(b.get_spec(f"f{number}")), text, "A stored spec")


@_rule
async def ids_are_exact_and_listed_by_code_point(a: Store, b: Store) -> None:
    ids = [*_AWKWARD, "7", "a", "A", "a ", "B", "a/b", "a_b", "%", "é", "\uff5e", "🙂" * 256]
    for id in ids:
        await _accept(a, replace(_write(0, id, id=id), receipts=(Receipt(id, 0),)))
        _expect(await _value(b.receipt(id, id)), Receipt(id, 0), "A receipt")
    ids.sort()
    for place, after in enumerate(["", *ids]):
        listed = [listing.id for listing in await _value(b.conversations(after, 3))]
        _expect(listed, ids[place : place + 3], f"Three conversations after {after!r}")


@_rule
async def a_write_that_is_out_of_date_is_a_conflict(a: Store, b: Store) -> None:
    await _refuse(a, _full_write(1, "unborn"), "conflict")
    await _accept(a, _full_write(0, "first"), _full_write(1, "second"))
    for at in (0, 1, 3):
        await _refuse(b, _full_write(at, "late", _RIVAL), "conflict")
        await _refuse(b, _write(at, lease=_RIVAL), "conflict")
    await _refuse(b, replace(_full_write(2, "stranger"), nonce="other"), "conflict")
    await _accept(a, _write(2, "third"))


@_rule
async def one_of_many_racing_writes_wins(a: Store, b: Store) -> None:
    for at in range(5):
        writes = [_full_write(at, f"writer {n}") for n in range(8)]
        verdicts = await asyncio.gather(*map(_verdict, [a, b] * 4, writes))
        _expect(sorted(verdicts), ["accepted"] + ["conflict"] * 7, f"A race for record {at}")
        winner = writes[verdicts.index("accepted")]
        page = Page("nonce", at + 1, winner.records)
        _expect(await _value(a.read("chat", at, 9)), page, "The winner's record")
        _expect(await _value(a.snapshot("chat")), winner.snapshot, "The winner's snapshot")


@_rule
async def one_of_many_racing_claims_gets_the_lease(a: Store, b: Store) -> None:
    await _accept(a, _write(0, "first"))
    claims = [_write(1, lease=Lease(f"worker {n}", "hold", 60)) for n in range(8)]
    verdicts = await asyncio.gather(*map(_verdict, [a, b] * 4, claims))
    _expect(sorted(verdicts), ["accepted"] + ["held"] * 7, "A race for the lease")


@_rule
async def a_live_lease_keeps_others_out_until_released(a: Store, b: Store) -> None:
    await _accept(a, _write(0, "first", lease=_HOLD))
    await _refuse(b, _full_write(0, "late", _RIVAL), "conflict")
    await _refuse(b, _full_write(1, "rival", _RIVAL), "held")
    await _refuse(b, _full_write(1, "rival", Lease("bob", "release")), "held")
    await _accept(b, _write(0, "elsewhere", lease=_RIVAL, id="chat2"))
    await _accept(a, _write(1, "second", lease=_HOLD), _write(2, lease=_FREE))
    await _accept(b, _write(2, "third", lease=_RIVAL))


@_rule
async def a_lease_runs_out_unless_renewed(a: Store, b: Store) -> None:
    await _accept(a, _write(0, "first", lease=_BRIEF), _write(1, lease=_HOLD))
    await _accept(a, _write(0, "first", lease=_BRIEF, id="left"))
    await _accept(a, _write(0, "first", lease=_BRIEF, id="rest"), _write(1, id="rest"))
    await asyncio.sleep(_PAST_BRIEF_SECONDS)
    stalled = [listing.id for listing in await _value(b.conversations("", 9)) if listing.stalled]
    _expect(stalled, ["left"], "Stalled conversations")
    await _refuse(b, _write(1, lease=_RIVAL), "held")
    await _refuse(b, _full_write(1, "guest", _GUEST, id="left"), "conflict")
    await _accept(b, _write(1, lease=_RIVAL, id="left"))
    await _refuse(a, _full_write(1, "ousted", _HOLD, id="left"), "held")


@_rule
async def a_guest_writes_only_under_the_lease_of_another(a: Store, b: Store) -> None:
    await _refuse(b, _full_write(0, "guest", _GUEST), "conflict")
    await _accept(a, _write(0, "first", lease=_HOLD))
    await _refuse(a, _full_write(1, "own guest", Lease("ann", "guest")), "conflict")
    await _accept(b, _write(1, "guest", lease=_GUEST))
    await _refuse(b, _write(2, lease=_RIVAL), "held")
    await _accept(a, _write(2, "last"))
    await _refuse(b, _full_write(3, "guest", _GUEST), "conflict")


@_rule
async def receipts_and_snapshots_stay_until_replaced(a: Store, b: Store) -> None:
    opened, other, answered = Receipt("m", 0), Receipt("M", 0), Receipt("m", 1, "answer")
    first = replace(_write(0, "first"), receipts=(opened, other), snapshot=Snapshot(0, "old"))
    await _accept(a, first, _write(1, "second"), _write(0, "other", id="chat2"))
    _expect((await _contents(b))[1:], (opened, first.snapshot), "After a write without them")
    _expect(await _contents(b, "chat2"), (("other",), None, None), "Another conversation")
    last = replace(_write(2), receipts=(opened, answered), snapshot=Snapshot(1, "new"))
    await _accept(a, last)
    _expect((await _contents(b))[1:], (answered, last.snapshot), "After they were replaced")
    _expect(await _value(b.receipt("chat", "M")), other, "Another message's receipt")


@_rule
async def the_first_spec_under_a_fingerprint_stays(a: Store, b: Store) -> None:
    await asyncio.gather(_value(a.put_spec("f", "first")), _value(b.put_spec("f", "first")))
    await _value(b.put_spec("f", "second"))
    _expect(await _value(a.get_spec("f")), "first", "The spec")


@_rule
async def a_listing_tells_of_the_last_record(a: Store, b: Store) -> None:
    await _accept(a, _write(0, "first", "second"))
    created = await _value(b.conversations("", 9))
    _expect([listing.records for listing in created], [2], "The counts of records")
    recent = abs(created[0].updated - time.time()) < _CLOCK_SKEW_SECONDS
    _expect(recent, True, "Whether `updated` is now, in seconds since 1970")
    await asyncio.sleep(_PAST_BRIEF_SECONDS)
    await _accept(a, _write(2, lease=_HOLD))
    _expect(await _value(b.conversations("", 9)), created, "After a write without records")
    await _accept(a, _write(2, "third"))
    (grown,) = await _value(b.conversations("", 9))
    _expect(grown.updated > created[0].updated, True, "Whether a record moves `updated`")


@_rule
async def erase_removes_one_conversation_whole(a: Store, b: Store) -> None:
    kept = _full_write(0, "kept", id="chat2")
    await _accept(a, kept, _full_write(0, "secret", _HOLD))
    await _value(a.put_spec("f", "spec"))
    _expect(await _value(b.erase("chat")), True, "Erasing")
    _expect(await _value(b.erase("chat")), False, "Erasing again")
    _expect(await _contents(a), (None, None, None), "An erased conversation")
    _expect([each.id for each in await _value(a.conversations("", 9))], ["chat2"], "The list")
    _expect(await _contents(a, "chat2"), _contents_of(kept), "Another conversation")
    _expect(await _value(a.get_spec("f")), "spec", "A spec")
    await _refuse(a, _full_write(1, "from before", _HOLD), "conflict")
    await _accept(b, Append("chat", "new nonce", 0, ("anew",), Lease("bob", "release")))
    await _refuse(a, _full_write(1, "from before", _HOLD), "conflict")
    _expect(await _contents(a), (("anew",), None, None), "A new conversation of the same id")


@_rule
async def writes_outlast_the_store_that_made_them(a: Store, b: Store) -> None:
    write = _full_write(0, "first", _HOLD)
    await _accept(a, write)
    await a.aclose()
    _expect(await _contents(b), _contents_of(write), "After the writer closed")
    await _refuse(b, _write(1, lease=_RIVAL), "held")


class StoreContract:
    """Subclass this as `TestSomething`, and give it a plain fixture named `connect`.

    The fixture prepares empty storage and returns a function that makes a store on it. Each rule
    calls that twice, as two workers would, in an event loop of its own, and closes both stores.
    """

    @pytest.mark.parametrize("rule", _RULES, ids=lambda rule: rule.__name__)
    def test_store(self, rule: _Rule, connect: Callable[[], Store]) -> None:
        asyncio.run(_check(rule, connect))


async def _check(rule: _Rule, connect: Callable[[], Store]) -> None:
    async with AsyncExitStack() as stack:
        stores = connect(), connect()
        for store in stores:
            stack.push_async_callback(store.aclose)
        await rule(*stores)
