"""One conversation on one worker: events go through the kernel into the journal, one at a time."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from turnstep.adapters.errors import RejectedError, StoreError, TurnError
from turnstep.adapters.runtime.archive import Archive
from turnstep.adapters.runtime.dispatcher import Dispatcher
from turnstep.adapters.runtime.followers import Follower
from turnstep.adapters.runtime.ledger import Erased, Learnt, Ledger, has_work
from turnstep.adapters.runtime.performer import Performer, mended
from turnstep.effects import Problem, Rejected
from turnstep.kernel import (
    Done,
    Event,
    Failed,
    FlowSpec,
    Recovered,
    Upgraded,
    status,
    step,
    upgrades,
)

HOLDER_CHECKS = 20
"""How many times in a lease's length its holder looks for guests' events."""

RENEW_EVERY = 5
"""How many of those checks pass between renewals."""

FOLLOWER_CHECKS = 100
"""How many times in a lease's length a worker looks for the answer that another is making."""

_log = logging.getLogger("turnstep")


class Session:
    """Hold `lock` around `offer` and `catch_up`."""

    def __init__(
        self, id: str, spec: FlowSpec, archive: Archive, performer: Performer, lease: float
    ) -> None:
        self.id = id
        self.spec = spec
        self.archive = archive
        self.lock = asyncio.Lock()
        self.ledger = Ledger(id, archive, spec, lease)
        self.dispatcher = Dispatcher(id, performer, self._answer)
        self._lease = lease
        self._timer: asyncio.TimerHandle | None = None
        self._check: asyncio.Task[None] | None = None
        self._checks = 0
        self._outage_began: float | None = None
        self.leaving: asyncio.Task[None] | None = None  # the interruption for a dropped stream

    @property
    def is_idle(self) -> bool:
        """Whether forgetting the session would lose nothing."""
        busy = self.lock.locked() or self.dispatcher.jobs or self.leaving
        return not (busy or self._needs_checks)

    @property
    def refusal(self) -> Rejected | None:
        """Why this worker's flow cannot serve the conversation, if it cannot."""
        state = self.ledger.state
        return None if state.spec is self.spec else upgrades.refusal(state, self.spec)

    async def offer(self, event: Event, follower: Follower | None = None) -> Rejected | bool:
        """Try once to apply an event.

        False means that the journal had moved on, or that something else had to come first. The
        state is up to date again, so the caller decides afresh.
        """
        ledger = self.ledger
        state = ledger.state
        if state.spec is not self.spec and not state.ended:
            # A holder finishes what it has begun, even if that leads to a phase that it lacks.
            is_answer = ledger.holding and isinstance(event, Done | Failed)
            if not is_answer and (rejected := self.refusal):
                return rejected
            if status(state) == "idle" and not (is_answer or isinstance(event, Upgraded)):
                upgraded = await self.offer(Upgraded(self.spec))
                return upgraded if isinstance(upgraded, Rejected) else False
        after, effects = step(state, event)
        if type(effects[0]) is Rejected:
            return effects[0]
        guest = not ledger.holding and has_work(state)
        try:
            refused = await ledger.append(event, after, effects, guest=guest)
            if refused == "held":
                guest = True
                refused = await ledger.append(event, after, effects, guest=True)
        finally:
            self._watch()
        if refused:
            if not await self.catch_up():
                await self.take_over()
            return False
        if follower is not None:
            self.follow(follower, state.progress.cause if type(event) is Done else after.seq)
        self.dispatcher.dispatch(after, effects, ours=not guest, live=None if guest else after)
        return True

    def follow(self, follower: Follower, cause: int) -> None:
        follower.cause = cause
        self.dispatcher.followers.append(follower)
        self._watch()

    def unfollow(self, follower: Follower) -> None:
        with suppress(ValueError):
            self.dispatcher.followers.remove(follower)

    async def catch_up(self) -> bool:
        """Read what others have written, and act on it. True if there was anything."""
        ledger, dispatcher = self.ledger, self.dispatcher
        before = ledger.state
        learnt: list[Learnt] = []
        try:
            await ledger.catch_up(learnt, every_step=bool(dispatcher.followers))
        except Erased:
            self.ledger = Ledger(self.id, self.archive, self.spec, self._lease)
            dispatcher.disown()
            dispatcher.dismiss(RejectedError("ended", f"Conversation {self.id!r} was erased."))
            await self.catch_up()
            return True
        finally:
            if self.ledger is ledger:
                self._act_on(learnt)
        if ledger.holding and self.refusal:
            await ledger.resign()
        return ledger.state is not before

    async def take_over(self) -> bool:
        """Take up the work of a worker whose lease has run out, if one has."""
        ledger = self.ledger
        if ledger.holding or not has_work(ledger.state) or self.refusal:
            return False
        event = Recovered()
        after, effects = step(ledger.state, event)
        try:
            if await ledger.append(event, after, effects):
                return False
        finally:
            self._watch()
        self.dispatcher.dispatch(after, effects, ours=True, live=after)
        return True

    async def close(self) -> None:
        if self.leaving is not None:
            await asyncio.wait([self.leaving])
        await self.dispatcher.wind_down(self._lease)
        words = "The runtime closed before the turn was over. It goes on when next used."
        self.dispatcher.dismiss(TurnError(Problem("unknown", words)))
        async with self.lock:
            with suppress(StoreError):  # The lease then runs out by itself.
                if self.ledger.holding or self.ledger.unsure:
                    await self.catch_up()
                if self.ledger.holding:
                    await self.ledger.resign()
            for waiting in (self._timer, self._check, *self.dispatcher.jobs):
                if waiting is not None:
                    waiting.cancel()
            self.ledger.holding = self.ledger.unsure = False

    def _act_on(self, learnt: list[Learnt]) -> None:
        ledger = self.ledger
        works = ledger.holding and not self.refusal
        if not works:
            self.dispatcher.disown()
        for state, effects, ours in learnt:
            self.dispatcher.dispatch(
                state, effects, ours=ours, live=ledger.state if works else None
            )
        self._watch()

    async def _answer(self, answer: Done | Failed, is_wanted: Callable[[], bool]) -> None:
        """Store a task's answer. It may be a payment's, so an outage is waited out."""
        while True:
            try:
                async with self.lock:
                    while is_wanted() and await self.offer(answer) is False:
                        pass
                self._outage_began = None
                return
            except StoreError as error:
                self._suffer(error)
                await asyncio.sleep(self._lease / HOLDER_CHECKS)
            except (TypeError, ValueError, RecursionError):
                if answer == (answer := mended(answer)):
                    raise

    def _suffer(self, error: StoreError) -> None:
        """Followers sit out an outage for as long as a lease lasts, and then hear of it."""
        now = asyncio.get_running_loop().time()
        if self._outage_began is None:
            self._outage_began = now
            _log.warning("Conversation %r is waiting for its store. %s", self.id, error)
        if now - self._outage_began >= self._lease:
            self.dispatcher.dismiss(error)

    @property
    def _needs_checks(self) -> bool:
        return self.ledger.holding or self.ledger.unsure or bool(self.dispatcher.followers)

    def _watch(self) -> None:
        """Keep one timer running for as long as there is a lease to renew or a turn to follow."""
        if self._timer is None and self._needs_checks:
            checks = HOLDER_CHECKS if self.ledger.holding else FOLLOWER_CHECKS
            self._timer = asyncio.get_running_loop().call_later(self._lease / checks, self._tick)

    def _tick(self) -> None:
        if self._needs_checks:
            self._check = asyncio.create_task(self._check_in())
        else:
            self._timer = None

    async def _check_in(self) -> None:
        try:
            async with self.lock:
                await self.catch_up()
                self._checks += 1
                if self.ledger.holding:
                    if self._checks % RENEW_EVERY == 0 or not has_work(self.ledger.state):
                        await self.ledger.renew()
                elif self.dispatcher.followers:
                    await self.take_over()
            if not self.dispatcher.jobs:
                self._outage_began = None
        except StoreError as error:
            self._suffer(error)
        finally:
            self._timer = self._check = None
            self._watch()
