"""The Temporal worker of one flow, and the activities that carry out its tasks."""

import asyncio
import logging
from datetime import timedelta
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

from turnstep.adapters.authoring.data import encodable
from turnstep.adapters.errors import SetupError, StoreError
from turnstep.adapters.execution.code import Code, Program, program_of
from turnstep.adapters.execution.files import check_store, files_in
from turnstep.adapters.execution.performer import OnReply, Performer
from turnstep.adapters.hosts.calling import models_for
from turnstep.adapters.hosts.temporal import wire
from turnstep.adapters.hosts.temporal.wire import FlowInfo, FlowQuery, TaskInput, pack, unpack
from turnstep.adapters.hosts.temporal.workflow import ConversationWorkflow
from turnstep.adapters.models.calling import Models
from turnstep.adapters.stores import AttachmentStore
from turnstep.effects import CallModel, Model, ModelAdapter, Problem, Rejected, RunTool
from turnstep.kernel import Done, Failed, State, hosting, initial_state
from turnstep.kernel.journal.upgrades import succession_fault
from turnstep.kernel.spec.policy import options_used

if TYPE_CHECKING:
    import httpx

_HEARTBEATS = 5
"""How many are sent within one heartbeat timeout."""

_log = logging.getLogger("turnstep")


class FlowWorker(Worker):
    """Runs the conversations on `task_queue`, which serves this flow and nothing else.

    `model`, `deps`, `on_reply` and `http_client` are as for `Runtime`. A worker that is silent for
    `heartbeat_timeout` seconds counts as dead. `store` keeps the bytes of attachments, and stays
    the caller's to close. Other `options` go to Temporal's `Worker`.
    """

    def __init__(
        self,
        client: Client,
        flow: object,
        *,
        task_queue: str,
        model: str | Model | ModelAdapter | None = None,
        deps: Any = None,
        on_reply: OnReply | None = None,
        http_client: "httpx.AsyncClient | None" = None,
        heartbeat_timeout: float = 10.0,
        store: AttachmentStore | None = None,
        **options: Any,
    ) -> None:
        if not 0 < heartbeat_timeout < float("inf"):
            raise SetupError("Give a heartbeat_timeout above 0 seconds.")
        check_store(store)
        program = program_of(flow)
        if "filler" in options_used(program.spec):
            raise SetupError(
                f"Flow {program.spec.name!r} uses filler=, which a FlowWorker cannot say. "
                "Leave it out, or give the flow to a Runtime."
            )
        if len(pack(program.spec)) > wire.EVENT_BYTES:
            advice = "Render its long texts from callable blocks."
            raise SetupError(f"{wire.too_large('The flow', wire.EVENT_BYTES)} {advice}")
        self._program = program
        self._models = models_for(program.spec, model, http_client)
        activities = _Activities(program, self._models, deps, on_reply, heartbeat_timeout, store)
        timeout = timedelta(seconds=heartbeat_timeout)
        defaults: dict[str, Any] = {
            "graceful_shutdown_timeout": timeout,
            "max_heartbeat_throttle_interval": timeout / _HEARTBEATS,
        }
        super().__init__(
            client,
            task_queue=task_queue,
            workflows=[ConversationWorkflow],
            activities=[activities.describe_flow, activities.perform],
            **(defaults | options),
        )

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            await self._program.aclose()
            await self._models.aclose()


class _Activities:
    def __init__(
        self,
        program: Program,
        models: Models,
        deps: Any,
        on_reply: OnReply | None,
        heartbeat_timeout: float,
        store: AttachmentStore | None,
    ) -> None:
        self._store = store
        self._program = program
        self._models = models
        self._deps = deps
        self._on_reply = on_reply
        self._heartbeat_timeout = heartbeat_timeout
        self._fingerprint = sha256(pack(program.spec)).hexdigest()

    @activity.defn(name=wire.DESCRIBE_FLOW)
    async def describe_flow(self, payload: bytes) -> bytes:
        query: FlowQuery = unpack(payload, FlowQuery)
        spec = None if query.known == self._fingerprint else self._program.spec
        phase = rejected = None
        try:
            if query.seed is not None:
                phase = await self._code().start_phase(query.seed)
        except Exception as error:
            _log.exception("start_at failed in conversation %r", _conversation_id())
            reason = f"start_at raised {type(error).__name__}: {str(error)[:1000]}"
            spec, rejected = None, Rejected("invalid", encodable(reason))
        delivers = self._on_reply is not None
        return pack(
            FlowInfo(self._fingerprint, self._heartbeat_timeout, spec, phase, rejected, delivers)
        )

    @activity.defn(name=wire.PERFORM)
    async def perform(self, payload: bytes) -> bytes:
        job: TaskInput = unpack(payload, TaskInput)
        spec = self._program.spec
        state = job.state or initial_state(spec)
        if succession_fault(state.spec, spec):
            return pack(None)
        heart = asyncio.create_task(_beat())
        try:
            answer = hosting.storable(await self._answer(job, state))
        finally:
            heart.cancel()
        if isinstance(job.task, RunTool) and activity.info().attempt > 1:
            answer = _in_doubt(answer)
        if len(pack(answer)) > wire.EVENT_BYTES:
            too_large = Rejected("limit", wire.too_large("It", wire.EVENT_BYTES))
            answer = hosting.substitute(answer, too_large) or Failed(answer.id, too_large.reason)
        return pack(answer)

    async def _answer(self, job: TaskInput, state: State) -> Done | Failed:
        id = _conversation_id()
        files = files_in(self._store, id)
        performer = Performer(id, self._code(), self._models, self._on_reply, (), files)
        if isinstance(job.task, CallModel) and job.attachments is not None:
            return await performer.call_with_files(job.task, job.attachments)
        answer = await performer.perform(job.task, state)
        if files is not None and (returned := files.returned.get(answer.id)):
            try:
                await files.put(returned)
            except StoreError as error:  # The tool has acted, so its result stands without them.
                _log.error("A tool's attachments are lost in conversation %r. %s", id, error)
        return answer

    def _code(self) -> Code:
        return self._program.bind(_conversation_id(), self._deps)


def _in_doubt(answer: Done | Failed) -> Done | Failed:
    """Temporal tries again unseen by the kernel, and the try that was lost may have acted."""
    if isinstance(answer, Done):
        return answer
    error = answer.error
    return Failed(answer.id, Problem("unknown", error if isinstance(error, str) else error.message))


async def _beat() -> None:
    """Heartbeats show that the worker lives, and their answers bring cancellations."""
    while timeout := activity.info().heartbeat_timeout:
        await asyncio.sleep(timeout.total_seconds() / _HEARTBEATS)
        activity.heartbeat()


def _conversation_id() -> str:
    return activity.info().workflow_id or ""
