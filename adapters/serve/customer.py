"""Carrying out a client's commands, and passing on only what it may see."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from typing import TypeAlias, assert_never

import msgspec
from starlette.exceptions import HTTPException

from turnstep.adapters.errors import RejectedError, TurnError, TurnstepError
from turnstep.adapters.runtime import Runtime, Stream, TextDelta
from turnstep.adapters.runtime.inputs import button
from turnstep.adapters.runtime.replies import Answers
from turnstep.adapters.serve.access import Access
from turnstep.adapters.serve.commands import APPROVAL, Answer, Command, Rejoin, Send
from turnstep.adapters.serve.history import History, Shown, reply_id
from turnstep.effects import Data, Decision, ToolCall, ToolResult, Value
from turnstep.kernel import Done, Retry, Start, hosting, queries

LONGEST_WAIT = 25.0
"""Seconds for which a request may wait for something to be said. Proxies allow 30 or more."""

_LOOK_EVERY = 0.5

_log = logging.getLogger("turnstep")


class Question(Value, frozen=True):
    """What waits for the caller's yes or no."""

    id: str
    text: str


class Standing(Value, frozen=True):
    """Where the conversation is. `facts` are for the client's own code."""

    questions: tuple[Question, ...]
    facts: Data


class Failure(Value, frozen=True):
    message: str


Visible: TypeAlias = TextDelta | ToolCall | ToolResult | Failure


class Customer:
    """One request's view of one conversation."""

    def __init__(
        self, runtime: Runtime, id: str, access: Access, is_stopping: Callable[[], bool]
    ) -> None:
        self.access = access
        self.chat = runtime.conversation(id)
        self._journals = runtime.journals
        self._history = History()
        self._is_stopping = is_stopping

    def require_right_to(self, commands: list[Command]) -> None:
        decides = any(isinstance(c, Answer) and c.id.startswith(APPROVAL) for c in commands)
        if decides and not self.access.approve:
            raise HTTPException(403, "Only a member of staff may decide that.")

    async def reply_id(self, command: Command) -> str:
        """The id that `history` will give the reply to this command."""
        if isinstance(command, Send):
            return reply_id(command.id)
        if isinstance(command, Answer) and not command.id.startswith(APPROVAL):
            return reply_id(button(command.id, command.yes).id or "")
        return (await self.history()).open_reply_id()

    async def carry_out(self, commands: list[Command]) -> AsyncIterator[Visible]:
        """A `Failure` is the last thing yielded. If the caller leaves, the turn goes on."""
        calls: set[str] = set()
        try:
            for command in commands:
                async with await self._stream(command) as updates:
                    async for update in updates:
                        if isinstance(update, ToolCall):
                            calls.add(update.id)
                        elif isinstance(update, ToolResult) and update.call_id not in calls:
                            continue  # The caller joined after the call, and could not place it.
                        if isinstance(update, TextDelta | ToolCall | ToolResult):
                            yield update if self.access.tool_details else _without_details(update)
        except TurnstepError as error:
            yield Failure(words_for(error, self.chat.id))

    async def history(self) -> History:
        if (await self.chat.kernel_state()).seq:
            await self._history.catch_up(self._journals, self.chat.id)
        return self._history

    async def is_busy(self) -> bool:
        return queries.status(await self.chat.kernel_state()) == "busy"

    async def next_reply(self, after: str) -> Shown | None:
        """Wait a while for a reply later than the message `after`, as from a timer or a person."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + LONGEST_WAIT
        while (reply := (await self.history()).reply_after(after)) is None:
            if loop.time() >= deadline or self._is_stopping():
                break
            await asyncio.sleep(_LOOK_EVERY)
        return reply

    async def standing(self) -> Standing:
        state = await self.chat.kernel_state()
        approvals, asked = queries.approvals(state), queries.confirmation(state)
        questions = [] if asked is None else [Question(asked.id, asked.text)]
        for each in approvals if self.access.approve else ():
            arguments = msgspec.json.encode(each.arguments).decode()
            questions.append(Question(APPROVAL + each.id, f"Allow {each.name} with {arguments}?"))
        facts: Data = {"ended": state.ended, "awaitsStaff": bool(approvals)}
        if self.access.state:
            facts |= {"phase": state.phase, "data": state.data}
        return Standing(tuple(questions), facts)

    async def _stream(self, command: Command) -> Stream:
        chat = self.chat
        match command:
            case Send():
                answers: Answers = command.answers or False
                return chat.stream(
                    command.text,
                    id=command.id,
                    answers=answers,
                    attachments=command.attachments,
                    on_leave="finish",
                )
            case Answer(id, yes) if id.startswith(APPROVAL):
                return chat.follow(
                    Done(id.removeprefix(APPROVAL), Decision(yes)), on_leave="finish"
                )
            case Answer(id, yes):
                return chat.follow(button(id, yes), on_leave="finish")
            case Rejoin(retry):
                retries = retry and hosting.can_retry(await chat.kernel_state())
                return chat.follow(Retry() if retries else Start(), on_leave="finish")
            case _:
                assert_never(command)


def words_for(error: TurnstepError, conversation_id: str) -> str:
    """What a customer is told. A cause may name a provider, a store or the flow's code."""
    if isinstance(error, RejectedError) and error.code != "incompatible":
        return error.reason
    _log.error("A request for conversation %r failed. %s", conversation_id, error)
    if isinstance(error, TurnError):
        return "The assistant could not answer. Try again."
    return "The service is not available. Try again in a moment."


def _without_details(update: TextDelta | ToolCall | ToolResult) -> Visible:
    """Arguments are the model's words, which no guardrail has seen."""
    if isinstance(update, ToolCall):
        return ToolCall(update.id, update.name)
    if isinstance(update, ToolResult):
        return ToolResult(update.call_id, update.name, "", update.is_error)
    return update
