"""What a host's request comes to: a new event, a turn that is under way, or a stored reply."""

import secrets
from contextlib import suppress

from msgspec.structs import replace

from turnstep.adapters.errors import RejectedError, SetupError, StoreError, TurnError
from turnstep.adapters.runtime.followers import Follower
from turnstep.adapters.runtime.records import readable, stored
from turnstep.adapters.runtime.replies import joins_open_turn, standing
from turnstep.adapters.runtime.session import Session
from turnstep.effects import AskApproval, Data, Rejected, TurnFailed, TurnOutcome
from turnstep.kernel import (
    AssistantSaid,
    Done,
    Event,
    Goto,
    Retry,
    Signal,
    Start,
    State,
    UserSaid,
    decode,
    status,
)

_STARTS_ONE = (UserSaid, AssistantSaid, Goto, Signal)


async def submit(session: Session, event: Event, follower: Follower | None, seed: Data) -> None:
    """Return once the event is durable, with `follower` waiting for its turn or already settled.

    A conversation that does not exist is first started, quietly, with `seed` as its data.
    """
    session.requests += 1
    try:
        while not await _submit(session, event, follower, seed):
            await _start_quietly(session, seed)
    finally:
        session.requests -= 1


async def _start_quietly(session: Session, seed: Data) -> None:
    starter = Follower()
    try:
        await _submit(session, Start(quiet=True), starter, seed)
        # If the start fails, the event's own turn tries it again, and reports that.
        with suppress(TurnError):
            await starter.reply()
    finally:
        session.unfollow(starter)


async def _submit(session: Session, event: Event, follower: Follower | None, seed: Data) -> bool:
    """False if the conversation has to be started first."""
    async with session.lock:
        # The state may be old. An append finds that out, so it is read first only to say no.
        fresh = False
        if not session.ledger.state.seq or isinstance(event, Start | Retry | Done):
            await session.catch_up()
            fresh = True
        while not session.dispatcher.closing:
            if not session.ledger.state.seq and isinstance(event, _STARTS_ONE):
                return False
            needed = event if follower is None else await _needed(session, event, follower, seed)
            if needed is None:
                return True
            result = await _offer(session, needed, follower)
            if result is True:
                return True
            if isinstance(result, Rejected) and (fresh or not await session.catch_up()):
                raise RejectedError(result.code, result.reason)
            fresh = True
    raise SetupError("The runtime closed before it stored this. Send it again.")


async def _offer(session: Session, event: Event, follower: Follower | None) -> Rejected | bool:
    try:
        return await session.offer(event, follower)
    except UnicodeEncodeError:
        return Rejected("invalid", "The text holds a lone surrogate. Send valid Unicode.")
    except StoreError as error:
        if not session.ledger.unsure:
            raise
        advice = "It may have been stored all the same, so send it again with the same id."
        raise StoreError(f"{error} {advice}" if type(event) is UserSaid else error) from None


async def _needed(session: Session, event: Event, follower: Follower, seed: Data) -> Event | None:
    """The event to apply, or None if the follower has been seen to without one."""
    state = session.ledger.state
    if type(event) is UserSaid:
        return event if event.id is None else await _unless_seen(session, event, event.id, follower)
    if joins_open_turn(state, event):
        await _join(session, follower, state.progress.cause)
        return None
    if isinstance(event, Start) and state.seq:
        follower.settle(standing(session.own_state()))
        return None
    if isinstance(event, Start):
        data = seed | event.data
        phase = event.phase or await session.dispatcher.performer.code.start_phase(data)
        return replace(event, phase=phase, data=data, nonce=secrets.token_hex(8))
    if isinstance(event, Done) and not _asks_approval(state, event.id):
        reason = f"No approval {event.id!r} is open. `approvals()` lists those that are."
        raise RejectedError("stale", reason)
    return event


async def _unless_seen(
    session: Session, event: UserSaid, id: str, follower: Follower
) -> Event | None:
    store = session.archive.store
    while (receipt := stored(await store.receipt(session.id, id))) is not None:
        if await session.catch_up():
            continue
        state = session.own_state()
        if (cause := _turn_of(state, id)) is not None:
            await _join(session, follower, cause)
            return None
        outcome = readable(decode(receipt.answer or "", TurnOutcome), f"The reply to {id!r}")
        last = state.progress
        if isinstance(outcome, TurnFailed) and last.message_id == id and last.retry_from:
            return Retry()
        follower.conclude(outcome)
        return None
    return event


async def _join(session: Session, follower: Follower, cause: int) -> None:
    """Follow a turn that is under way, which a crash may have left without a worker."""
    if rejected := session.refusal:
        raise RejectedError(rejected.code, rejected.reason)
    session.follow(follower, cause, session.ledger.state)
    await session.take_over()


def _turn_of(state: State, message_id: str) -> int | None:
    """The cause of the message's turn, if that is running or queued."""
    if state.progress.message_id == message_id and status(state) == "busy":
        return state.progress.cause
    for queued in state.queue:
        if isinstance(queued.event, UserSaid) and queued.event.id == message_id:
            return queued.seq
    return None


def _asks_approval(state: State, id: str) -> bool:
    return any(isinstance(task, AskApproval) and task.id == id for task in state.awaited)
