"""A handle on a conversation that runs on Temporal."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Literal, overload

import msgspec
from msgspec.structs import replace
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowUpdateFailedError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import TemporalError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from turnstep.adapters.authoring.attachment import Attachment
from turnstep.adapters.authoring.data import private_copy
from turnstep.adapters.errors import RejectedError, SetupError, StoreError, TurnError
from turnstep.adapters.execution.code import program_of
from turnstep.adapters.execution.files import (
    bytes_of,
    check_store,
    checked_attachments,
    files_in,
    kept_unless_rejected,
    refs_in,
)
from turnstep.adapters.hosts.temporal import wire
from turnstep.adapters.hosts.temporal.wire import (
    HostEvent,
    JournalPage,
    Response,
    Submission,
    pack,
    unpack,
)
from turnstep.adapters.runtime import inputs
from turnstep.adapters.runtime.journals import checked_id, file_line
from turnstep.adapters.runtime.replies import Answers, Reply
from turnstep.adapters.stores import AttachmentStore
from turnstep.effects import AskApproval, Confirmation, Message, OpenTask, Usage
from turnstep.kernel import (
    FORMAT,
    Entry,
    Header,
    ReplayFault,
    Retry,
    Start,
    State,
    approvals,
    decode,
    queries,
    steps,
    transcribe,
)
from turnstep.kernel.events import Input
from turnstep.kernel.queries import tasks

_TRANSIENT = (RPCStatusCode.NOT_FOUND, RPCStatusCode.FAILED_PRECONDITION)
_WAITS = (0.05, 0.2, 0.8, 3.2)


class TemporalConversation:
    """The workflow with this `id`, which starts on first use. `state` seeds it if it is new.

    Its methods do what `Conversation`'s do. They wait for as long as `task_queue` has no
    `FlowWorker`, and raise `StoreError` if Temporal fails them. `reply.output` is plain JSON
    unless the `flow` is given, which has the types. Attachments need the `store` that the workers
    have, and only references to them enter the workflow's history.
    """

    def __init__(
        self,
        client: Client,
        id: str,
        *,
        task_queue: str,
        state: Mapping[str, Any] | None = None,
        flow: object = None,
        store: AttachmentStore | None = None,
    ) -> None:
        check_store(store)
        self._store = store
        self.id = checked_id(id)
        self._client = client
        self._task_queue = task_queue
        self._seed = inputs.data(state, "state")
        self._code = None if flow is None else program_of(flow).bind(self.id)
        self._handle = client.get_workflow_handle(id)

    def __repr__(self) -> str:
        return f"<TemporalConversation {self.id!r}>"

    async def start(self) -> Reply:
        return await self._ask(Start(data=self._seed))

    async def send(
        self,
        text: str,
        *,
        id: str | None = None,
        transition_to: str | None = None,
        answers: Answers = None,
        attachments: Iterable[Attachment] = (),
    ) -> Reply:
        if (sent := checked_attachments(attachments)) and self._store is None:
            raise SetupError(
                "On Temporal, attachments stay out of the history. Give one store= to both "
                "TemporalConversation and FlowWorker."
            )
        event = inputs.message(text, id, transition_to, answers, sent)
        key = None if event.id is None else wire.message_key(event.id)
        async with kept_unless_rejected(self._store, self.id, bytes_of(sent)):
            return await self._turn(event, key)

    async def confirm(self, id: str, *, yes: bool) -> Reply:
        event = inputs.button(id, yes)
        return await self._ask(event, wire.message_key(event.id or ""))

    async def signal(self, name: str, data: Mapping[str, Any] | None = None) -> Reply:
        return await self._turn(inputs.signal(name, data))

    async def goto(self, phase: str) -> Reply:
        return await self._turn(inputs.goto(phase))

    async def add_reply(self, text: str, *, author: str = "", deliver: bool = False) -> Reply:
        return await self._turn(inputs.added_reply(text, author, deliver))

    async def retry(self) -> Reply:
        return await self._ask(Retry())

    async def decide(
        self,
        id: str,
        *,
        approve: bool,
        arguments: Mapping[str, Any] | None = None,
        reason: str = "",
    ) -> Reply:
        return await self._ask(inputs.decision(id, approve, arguments, reason))

    async def interrupt(self, heard: str | None = None, *, turn: int | None = None) -> None:
        with _unless_rejected("stale", "not_started", "ended"):
            await self._ask(inputs.interruption(heard, turn))

    async def state(self) -> dict[str, Any]:
        state = await self._kernel_state()
        return private_copy(state.data if state else self._seed)

    async def approvals(self) -> tuple[AskApproval, ...]:
        state = await self._kernel_state()
        return approvals(state) if state else ()

    async def confirmation(self) -> Confirmation | None:
        state = await self._kernel_state()
        return queries.confirmation(state) if state else None

    @overload
    async def usage(self, *, by_model: Literal[False] = False) -> Usage: ...
    @overload
    async def usage(self, *, by_model: Literal[True]) -> dict[str, Usage]: ...
    async def usage(self, *, by_model: bool = False) -> Usage | dict[str, Usage]:
        if (state := await self._kernel_state()) is None:
            return {} if by_model else Usage()
        return queries.usage_by_model(state) if by_model else state.usage

    async def tasks(self) -> tuple[OpenTask, ...]:
        state = await self._kernel_state()
        return tasks(state) if state else ()

    async def transcript(self) -> list[Message]:
        """It is read from every run of the workflow, so Temporal must still retain them."""
        messages: list[Message] = []
        with _unless_rejected("not_started"):
            header, entries = await self._journal()
            for step in steps(header.spec, entries):
                if isinstance(step, ReplayFault):
                    raise StoreError(f"Event {step.seq} does not replay. {step.reason}")
                transcribe(messages, step.effects)
        return messages

    async def export(self, *, attachments: bool = True) -> AsyncIterator[str]:
        """The journal as JSON lines, for `turnstep replay` and `turnstep view`."""
        header, entries = await self._journal()
        yield msgspec.json.encode(header).decode()
        files, seen = files_in(self._store, self.id) if attachments else None, set[str]()
        for entry in entries:
            for ref in refs_in(entry.event):
                if line := await file_line(files, ref, seen):
                    yield line
            yield msgspec.json.encode(entry).decode()

    async def _turn(self, event: Input, key: str | None = None) -> Reply:
        with _unless_rejected("not_started"):
            return await self._ask(event, key)
        # If the start fails, the event's own turn tries it again, and reports that.
        with suppress(TurnError):
            await self._ask(Start(data=self._seed, quiet=True))
        return await self._ask(event, key)

    async def _ask(self, event: HostEvent, key: str | None = None) -> Reply:
        request = _checked(Submission(key or secrets.token_hex(16), event))
        with self._reaching_temporal():
            if isinstance(event, Start):
                await self._create()
            while (response := await self._submit(request)) == Response():
                request = replace(request, waiting=True)
        if response.rejected is not None:
            raise RejectedError(response.rejected.code, response.rejected.reason)
        if response.problem is not None:
            raise TurnError(response.problem)
        reply = response.reply
        assert reply is not None
        if self._code is None or not response.output_phase:
            return reply
        return replace(reply, output=self._code.read_output(response.output_phase, reply.output))

    async def _create(self) -> None:
        with suppress(WorkflowAlreadyStartedError):
            await self._client.start_workflow(
                wire.WORKFLOW,
                pack(wire.RunInput()),
                id=self.id,
                task_queue=self._task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )

    async def _submit(self, request: Submission) -> Response:
        """An update can fail for having met the end of a run. Its key makes it safe to repeat."""
        waits = iter(_WAITS)
        while True:
            try:
                payload = await self._handle.execute_update(wire.SUBMIT, pack(request))
                break
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND and await self._is_closed():
                    payload = await self._handle.query(wire.RECALL, pack(request))
                    break
                if error.status not in _TRANSIENT or (wait := next(waits, None)) is None:
                    raise
            await asyncio.sleep(wait)
        response: Response = unpack(payload, Response)
        return response

    async def _is_closed(self) -> bool:
        return (await self._handle.describe()).status != WorkflowExecutionStatus.RUNNING

    async def _kernel_state(self) -> State | None:
        with _unless_rejected("not_started"), self._reaching_temporal():
            state: State | None = unpack(await self._handle.query(wire.STATE), State | None)
            return state
        return None

    async def _journal(self) -> tuple[Header, list[Entry]]:
        runs: list[JournalPage] = []
        with self._reaching_temporal():
            run: str | None = (await self._handle.describe()).run_id
            while run is not None:
                runs.append(await self._events_of(run))
                if runs[-1].spec is not None:
                    entries = [entry for page in reversed(runs) for entry in page.entries]
                    return Header(FORMAT, self.id, runs[-1].spec), entries
                run = runs[-1].previous_run
        raise self._not_started()

    async def _events_of(self, run: str) -> JournalPage:
        handle = self._client.get_workflow_handle(self.id, run_id=run)
        entries: list[Entry] = []
        try:
            while True:
                page: JournalPage = unpack(
                    await handle.query(wire.JOURNAL, len(entries)), JournalPage
                )
                if not page.entries:
                    return replace(page, entries=tuple(entries))
                entries += page.entries
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            raise StoreError(
                f"Temporal no longer has run {run} of conversation {self.id!r}, so its journal is "
                "not whole. Export journals within the namespace's retention period."
            ) from error

    @contextmanager
    def _reaching_temporal(self) -> Iterator[None]:
        try:
            yield
        except TemporalError as error:
            if isinstance(error.__cause__, asyncio.CancelledError):
                raise error.__cause__ from None  # The SDK wraps the caller's own cancellation.
            if isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND:
                raise self._not_started() from error
            cause = error.cause if isinstance(error, WorkflowUpdateFailedError) else error
            raise StoreError(
                f"Temporal failed conversation {self.id!r}: {str(cause).rstrip('.')}. A message "
                "may have been taken all the same, so send it again with the same id."
            ) from error

    def _not_started(self) -> RejectedError:
        where = f"Namespace {self._client.namespace!r}"
        return RejectedError("not_started", f"{where} has no conversation {self.id!r}.")


@contextmanager
def _unless_rejected(*codes: str) -> Iterator[None]:
    try:
        yield
    except RejectedError as error:
        if error.code not in codes:
            raise


def _checked(request: Submission) -> Submission:
    """The request as the workflow will read it."""
    try:
        payload = pack(replace(request, waiting=True))
    except (TypeError, ValueError) as error:
        raise RejectedError("invalid", f"The request is not JSON: {error}.") from None
    if len(payload) > wire.EVENT_BYTES:
        raise RejectedError(
            "limit", f"{wire.too_large('The request', wire.EVENT_BYTES)} Send less."
        )
    decode(payload, Submission).alt(_refuse)
    return request


def _refuse(reason: str) -> None:
    raise RejectedError("invalid", f"An argument has the wrong type. {reason}")
