"""A handle on one conversation."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any, Literal, Protocol, TypeVar, overload

from turnstep.adapters.authoring.attachment import Attachment
from turnstep.adapters.authoring.data import private_copy
from turnstep.adapters.errors import RejectedError
from turnstep.adapters.execution.files import bytes_of, checked_attachments
from turnstep.adapters.runtime import inputs
from turnstep.adapters.runtime.archive import replayed
from turnstep.adapters.runtime.drafts import Draft, call_early
from turnstep.adapters.runtime.early_call import EarlyCall
from turnstep.adapters.runtime.journals import Journals, checked_id
from turnstep.adapters.runtime.listener import Listener
from turnstep.adapters.runtime.replies import Answers, Reply
from turnstep.adapters.runtime.requests import submit
from turnstep.adapters.runtime.session import Session
from turnstep.adapters.runtime.stream import OnLeave, Stream
from turnstep.adapters.runtime.waiters import StreamWaiter, Waiter
from turnstep.effects import AskApproval, Confirmation, Message, OpenTask, Usage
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
    approvals,
    initial_state,
    queries,
    transcribe,
)
from turnstep.kernel.queries import tasks

_T = TypeVar("_T")


class _RunSync(Protocol):
    def __call__(self, work: Coroutine[Any, Any, _T], /) -> _T: ...


class Conversation:
    """Starts or resumes on first use. It holds nothing, so any number may name one conversation.

    A request that does not fit raises `RejectedError` and changes nothing. A turn that fails
    raises `TurnError`, and the conversation stays usable. If a caller is cancelled while it
    waits, its turn goes on.
    """

    def __init__(
        self,
        id: str,
        seed: Mapping[str, Any] | None,
        sessions: Callable[[str], Session],
        journals: Journals,
        run_sync: _RunSync,
    ) -> None:
        self.id = checked_id(id)
        self._seed = inputs.data(seed, "state")
        self._sessions = sessions
        self._journals = journals
        self._run_sync = run_sync

    def __repr__(self) -> str:
        return f"<Conversation {self.id!r}>"

    async def start(self) -> Reply:
        """Enter the first phase, and give the greeting if there is one.

        On a conversation that exists, this finishes any open turn and says where it stands.
        """
        return await self._turn(Start())

    async def send(
        self,
        text: str,
        *,
        id: str | None = None,
        transition_to: str | None = None,
        answers: Answers = None,
        attachments: Iterable[Attachment] = (),
    ) -> Reply:
        """Take a turn. A message whose `id` was seen before gets the reply that it got then.

        With `answers`, the message can confirm only the question of that id, or with False none.
        With `attachments`, the text may be empty.
        """
        sent = checked_attachments(attachments)
        return await self._turn(inputs.message(text, id, transition_to, answers, sent), None, sent)

    def send_sync(
        self,
        text: str,
        *,
        id: str | None = None,
        transition_to: str | None = None,
        answers: Answers = None,
        attachments: Iterable[Attachment] = (),
    ) -> Reply:
        """`send`, for code without asyncio."""
        return self._run_sync(
            self.send(
                text, id=id, transition_to=transition_to, answers=answers, attachments=attachments
            )
        )

    def stream(
        self,
        text: str,
        *,
        id: str | None = None,
        transition_to: str | None = None,
        answers: Answers = None,
        attachments: Iterable[Attachment] = (),
        on_leave: OnLeave = "interrupt",
    ) -> Stream:
        """`send`, with the turn's updates as they happen."""
        sent = checked_attachments(attachments)
        event = inputs.message(text, id, transition_to, answers, sent)
        return self._stream(event, on_leave, None, sent)

    def follow(
        self,
        event: Start | UserSaid | AssistantSaid | Goto | Signal | Retry | Done,
        *,
        on_leave: OnLeave = "interrupt",
    ) -> Stream:
        """The updates of the turn that a kernel event asks for. `Done` decides an approval."""
        return self._stream(event, on_leave)

    async def draft(self, text: str) -> Draft:
        """Ask the model ahead of time about a message that may yet change.

        This returns once the model has been asked. Nothing is stored or said, and no tool, action
        or handler runs, until the draft is committed.
        """

        def message(id: str | None, answers: Answers) -> UserSaid:
            return inputs.message(text, id, None, answers)

        early_call = await call_early(await self._session(), message(None, None), self._seed)
        return Draft(text, early_call, message, self._turn, self._stream)

    def listen(self, *, host_turns: bool = False) -> Listener:
        """The `Reply` of each turn that a timer opens or resumes, on whichever worker.

        Use it with `async with`, and loop over it inside. With `host_turns`, it also has the
        replies to `signal`, `goto`, `decide` and `add_reply(deliver=True)`.
        """
        return Listener(self._session, host_turns)

    async def signal(self, name: str, data: Mapping[str, Any] | None = None) -> Reply:
        """Merge `data` into the flow's, fire the edge of this name, and let the model speak."""
        return await self._turn(inputs.signal(name, data))

    async def goto(self, phase: str) -> Reply:
        """Move to a phase, whatever the edges say. Only a final one or one with `say` speaks."""
        return await self._turn(inputs.goto(phase))

    async def confirm(self, id: str, *, yes: bool) -> Reply:
        """Answer the open question from a button. The same answer again gets the same reply."""
        return await self._turn(inputs.button(id, yes))

    async def add_reply(self, text: str, *, author: str = "", deliver: bool = False) -> Reply:
        """Record words on the assistant's behalf, by a person or by your code.

        The user has been told them already, unless you ask to `deliver` them through `on_reply`.
        """
        return await self._turn(inputs.added_reply(text, author, deliver))

    async def retry(self) -> Reply:
        """Take up the last turn from where it failed, or from where a crash left it."""
        return await self._turn(Retry())

    async def decide(
        self,
        id: str,
        *,
        approve: bool,
        arguments: Mapping[str, Any] | None = None,
        reason: str = "",
    ) -> Reply:
        """Answer an approval, perhaps with other `arguments`, and let its turn go on."""
        return await self._turn(inputs.decision(id, approve, arguments, reason))

    async def interrupt(self, heard: str | None = None, *, turn: int | None = None) -> None:
        """Stop the reply, if there is one, and keep only what was `heard` of it.

        With `turn`, this is about the reply of that number, and leaves a newer turn alone.
        """
        try:
            await self._submit(inputs.interruption(heard, turn), None)
        except RejectedError as error:
            if error.code not in ("stale", "not_started", "ended"):
                raise

    async def kernel_state(self) -> State:
        """The conversation as the kernel has it. Nothing in it may be changed."""
        session = await self._session()
        async with session.lock:
            await session.catch_up()
            return session.own_state()

    async def state(self) -> dict[str, Any]:
        """A copy of the flow's data."""
        state = await self.kernel_state()
        return private_copy(state.data if state.seq else self._seed)

    async def approvals(self) -> tuple[AskApproval, ...]:
        """The calls that wait for `decide`."""
        return approvals(await self.kernel_state())

    async def confirmation(self) -> Confirmation | None:
        """The question that the user's next message, or `confirm`, would answer."""
        return queries.confirmation(await self.kernel_state())

    async def tasks(self) -> tuple[OpenTask, ...]:
        """The open forms and sub-flows, bottom first, each with a copy of its values."""
        return deepcopy(tasks(await self.kernel_state()))

    @overload
    async def usage(self, *, by_model: Literal[False] = False) -> Usage: ...
    @overload
    async def usage(self, *, by_model: Literal[True]) -> dict[str, Usage]: ...
    async def usage(self, *, by_model: bool = False) -> Usage | dict[str, Usage]:
        """The tokens that the conversation has used, its summaries and its judge included.

        `by_model` gives them by the name of the model that answered, or "" where that is unknown.
        """
        state = await self.kernel_state()
        return queries.usage_by_model(state) if by_model else state.usage

    async def transcript(self) -> list[Message]:
        """All that was said and done, whatever the memories have let go of."""
        messages: list[Message] = []
        if (await self.kernel_state()).seq:
            state = initial_state((await self._journals.header(self.id)).spec)
            async for entry in self._journals.entries(self.id):
                state, effects = replayed(self.id, state, entry.event)
                transcribe(messages, effects)
        return messages

    def _stream(
        self,
        event: Event,
        on_leave: OnLeave,
        early_call: EarlyCall | None = None,
        sent: Iterable[Attachment] = (),
    ) -> Stream:
        async def begin(waiter: StreamWaiter) -> Session:
            waiter.names_questions = isinstance(event, UserSaid) and event.answers is not None
            waiter.early_call, waiter.files = early_call, bytes_of(sent)
            return await self._submit(event, waiter)

        return Stream(begin, on_leave)

    async def _turn(
        self, event: Event, early_call: EarlyCall | None = None, sent: Iterable[Attachment] = ()
    ) -> Reply:
        waiter = Waiter()
        waiter.early_call, waiter.files = early_call, bytes_of(sent)
        session = await self._submit(event, waiter)
        try:
            return await waiter.reply()
        except asyncio.CancelledError:
            session.remove_waiter(waiter)
            raise

    async def _submit(self, event: Event, waiter: Waiter | None) -> Session:
        session = await self._session()
        if waiter is not None:
            waiter.submit = partial(self._submit, event)
        await submit(session, event, waiter, self._seed)
        return session

    async def _session(self) -> Session:
        session = self._sessions(self.id)
        if session.leaving is not None:
            await asyncio.wait([session.leaving])
        return self._sessions(self.id)
