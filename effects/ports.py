"""The protocols that model and store adapters implement."""

from collections.abc import Callable
from typing import Literal, Protocol, TypeAlias

from returns.result import Result

from turnstep.effects.models import ModelReply, Request
from turnstep.effects.problems import Problem
from turnstep.effects.value import Data, Value

OnText: TypeAlias = Callable[[str], None]


class ModelAdapter(Protocol):
    async def complete(
        self, request: Request, params: Data, on_text: OnText | None
    ) -> Result[ModelReply, Problem]:
        """Make one try at a reply. The caller owns retries and the timeout, and may cancel.

        Given `on_text`, pass it each fragment of text as it arrives. Joined, the fragments are
        the reply's text.
        """


class Lease(Value, frozen=True):
    """A writer's claim on the right to carry out a conversation's effects.

    | mode | needs | afterwards |
    | --- | --- | --- |
    | hold | no other owner's live lease | `owner` holds it for `seconds`, by the store's clock |
    | release | no other owner's live lease | nobody holds it |
    | guest | another owner's live lease | unchanged |
    """

    owner: str
    mode: Literal["hold", "release", "guest"]
    seconds: float = 0.0


class Receipt(Value, frozen=True):
    """What became of the message with this id. `answer` is None until its turn has an outcome."""

    message_id: str
    seq: int
    answer: str | None = None


class Snapshot(Value, frozen=True):
    """A conversation's encoded state after record `seq`."""

    seq: int
    state: str


class Append(Value, frozen=True):
    """One atomic write: all of it happens, or none.

    Records are numbered from 0, and `at` is the number that the first of these gets. So 0
    creates the conversation, and an append without records only checks `at` and sets the lease.
    `nonce` is fixed at creation, and tells a conversation from an erased one of the same id.
    A receipt replaces the one with its message id, and a snapshot the one before it.
    """

    conversation_id: str
    nonce: str
    at: int
    records: tuple[str, ...]
    lease: Lease
    receipts: tuple[Receipt, ...] = ()
    snapshot: Snapshot | None = None


class Page(Value, frozen=True):
    """Consecutive records of a conversation, read together with its nonce and its length."""

    nonce: str
    length: int
    records: tuple[str, ...]


class Listing(Value, frozen=True):
    """A stored conversation. `updated` is when it last got a record, in seconds since 1970.

    `stalled` means that its lease ran out and was never released: its worker left mid-turn.
    """

    id: str
    records: int
    updated: float
    stalled: bool


class StoreProblem(Value, frozen=True):
    """Why a store did not do as asked.

    | kind | meaning |
    | --- | --- |
    | conflict | `at` or `nonce` is out of date (checked first), or a guest found no live lease |
    | held | another owner's lease is live |
    | unavailable | the store is full or out of reach; a write may or may not have landed |
    | unusable | it is damaged, newer than this release, or not a turnstep store |
    """

    kind: Literal["conflict", "held", "unavailable", "unusable"]
    message: str = ""


class Store(Protocol):
    """Append-only journals of text records, which the store never looks into.

    A store connects on first use. No text that it is given holds a NUL or a lone surrogate.
    """

    async def append(self, write: Append) -> Result[None, StoreProblem]:
        """Compare and swap. The write is durable when this returns."""

    async def read(
        self, conversation_id: str, start: int, limit: int
    ) -> Result[Page | None, StoreProblem]:
        """At most `limit` records from number `start` on, or None for an unknown conversation."""

    async def snapshot(self, conversation_id: str) -> Result[Snapshot | None, StoreProblem]:
        """The latest snapshot."""

    async def receipt(
        self, conversation_id: str, message_id: str
    ) -> Result[Receipt | None, StoreProblem]:
        """The receipt for a message id, if the conversation has seen it."""

    async def put_spec(self, fingerprint: str, spec: str) -> Result[None, StoreProblem]:
        """Keep a spec, unless it is there already."""

    async def get_spec(self, fingerprint: str) -> Result[str | None, StoreProblem]:
        """The spec that was put under this fingerprint."""

    async def conversations(
        self, after: str, limit: int
    ) -> Result[tuple[Listing, ...], StoreProblem]:
        """At most `limit` conversations whose id sorts after `after`, by code point."""

    async def erase(self, conversation_id: str) -> Result[bool, StoreProblem]:
        """Remove its records, receipts and snapshot for good. False if there was none."""

    async def aclose(self) -> None:
        """Let go of connections and files."""
