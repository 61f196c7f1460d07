"""One conversation as a workflow: requests are updates, and the kernel's tasks are activities."""

import asyncio
from datetime import timedelta
from typing import NamedTuple

from msgspec.structs import replace
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from turnstep.adapters.hosts.temporal import wire
from turnstep.adapters.hosts.temporal.ledger import Ledger
from turnstep.adapters.hosts.temporal.wire import Carried, Job, Request, Response, pack, unpack
from turnstep.effects import (
    AskApproval,
    CodeTask,
    Mishap,
    Problem,
    Rejected,
    RunAction,
    RunTool,
    Say,
    Task,
)
from turnstep.kernel import (
    Done,
    Entry,
    Failed,
    FlowSpec,
    Start,
    Upgraded,
    initial_state,
    pending,
    status,
)

ATTEMPTS = 5
"""How many workers may die under a task that is safe to repeat, before it fails."""

# The worker enforces a task's own timeout, and heartbeats tell of its death. Temporal insists on
# a limit besides.
_LONGEST_TASK = timedelta(days=1)
_LONGEST_INTRODUCTION = timedelta(minutes=1)
_WAIT_FOR_NEWER_WORKER = timedelta(seconds=1)
_PAGE_BYTES = 1 << 20

_NOT_STARTED = Rejected("not_started", "The conversation has not started. Start it first.")
_CLOSED = Rejected("ended", "The conversation has ended. Start a new one.")


class _Running(NamedTuple):
    job: asyncio.Task[None]
    size: int


# The sandbox is there to catch I/O, clocks and randomness, and the kernel has none.
@workflow.defn(name=wire.WORKFLOW, sandboxed=False)
class ConversationWorkflow:
    @workflow.init
    def __init__(self, payload: bytes) -> None:
        carried: Carried = unpack(payload, Carried)
        self._ledger = None if carried.state is None else Ledger(carried.state, carried, _log)
        self._first_spec: FlowSpec | None = None
        self._fingerprint = carried.fingerprint
        self._heartbeat_timeout = carried.heartbeat_timeout
        self._running: dict[str, _Running] = {}
        self._door = asyncio.Lock()  # so that requests are taken in the order that they came
        self._reconciled = 0
        self._closing = False

    @workflow.run
    async def run(self, payload: bytes) -> None:
        while not self._is_over():
            self._reconciled = self._seq()
            self._reconcile()
            await workflow.wait_condition(lambda: self._seq() > self._reconciled or self._is_over())
        self._closing = True
        await workflow.wait_condition(workflow.all_handlers_finished)
        if not (self._ledger and self._ledger.state.ended):
            workflow.continue_as_new(pack(self._carried()))

    @workflow.update(name=wire.SUBMIT)
    async def submit(self, payload: bytes) -> bytes:
        request: Request = unpack(payload, Request)
        async with self._door:
            response = await self._admit(request)
        if response is None:
            ledger = self._ledger
            assert ledger is not None, "a request was taken"
            await workflow.wait_condition(
                lambda: self._closing or ledger.response(request.key) is not None
            )
            response = ledger.response(request.key) or Response()
        return pack(response)

    @submit.validator
    def _check(self, payload: bytes) -> None:
        """What is refused here never reaches the history."""
        if len(payload) > wire.EVENT_BYTES:
            raise ApplicationError(wire.too_large("The request", wire.EVENT_BYTES))
        unpack(payload, Request)

    @workflow.query(name=wire.RECALL)
    def recall(self, payload: bytes) -> bytes:
        """Stands in for `submit` once the workflow has closed."""
        response = self._ledger and self._ledger.recall(unpack(payload, Request))
        return pack(response or Response(rejected=_CLOSED))

    @workflow.query(name=wire.STATE)
    def state(self) -> bytes:
        return pack(self._ledger and self._ledger.state)

    @workflow.query(name=wire.JOURNAL)
    def journal(self, start: int) -> bytes:
        entries: list[Entry] = []
        size = 0
        for entry in self._ledger.entries[start:] if self._ledger else ():
            entries.append(entry)
            if (size := size + len(pack(entry))) > _PAGE_BYTES:
                break
        return pack(wire.Page(tuple(entries), workflow.info().continued_run_id, self._first_spec))

    async def _admit(self, request: Request) -> Response | None:
        """None if the request now has a turn to wait for."""
        ledger = self._ledger
        if ledger is None:
            return await self._start(request)
        if not ledger.is_news(request):
            return None
        if status(ledger.state) == "idle" and (rejected := await self._upgrade(ledger)):
            return Response(rejected=rejected)
        return ledger.take(request)

    async def _start(self, request: Request) -> Response | None:
        if not isinstance(request.event, Start):
            return Response(rejected=_NOT_STARTED)
        flow = await self._introduce(wire.Inquiry("", request.event.data))
        if flow.spec is None:
            return Response(rejected=flow.rejected)
        ledger = Ledger(initial_state(flow.spec), Carried(), _log)
        event = replace(request.event, phase=flow.phase, nonce=workflow.uuid4().hex)
        response = ledger.take(replace(request, event=event))
        if response is None:
            self._ledger, self._first_spec, self._fingerprint = ledger, flow.spec, flow.fingerprint
        return response

    async def _upgrade(self, ledger: Ledger) -> Rejected | None:
        flow = await self._introduce(wire.Inquiry(self._fingerprint))
        if flow.spec is not None and (rejected := ledger.apply(Upgraded(flow.spec))):
            return rejected
        self._fingerprint = flow.fingerprint
        return None

    async def _introduce(self, inquiry: wire.Inquiry) -> wire.Introduction:
        """The worker's flow comes by way of the history, so a deploy cannot change a replay."""
        payload = await workflow.execute_local_activity(
            wire.INTRODUCE,
            pack(inquiry),
            result_type=bytes,
            schedule_to_close_timeout=_LONGEST_INTRODUCTION,
        )
        flow: wire.Introduction = unpack(payload, wire.Introduction)
        self._heartbeat_timeout = flow.heartbeat_timeout
        return flow

    def _seq(self) -> int:
        return self._ledger.state.seq if self._ledger else 0

    def _is_over(self) -> bool:
        """A long run ends once its turn has no activity running. The next has what is pending."""
        state = self._ledger and self._ledger.state
        if state and state.ended:
            return True
        working = state and any(task.id in self._running for task in state.awaited)
        return workflow.info().is_continue_as_new_suggested() and not working

    def _reconcile(self) -> None:
        """Cancel the activities that are no longer wanted, and start those that have room."""
        if (ledger := self._ledger) is None:
            return
        state = ledger.state
        tasks = {task.id: task for task in pending(state) if not isinstance(task, AskApproval)}
        for id in [id for id in self._running if id not in tasks]:
            self._running.pop(id).job.cancel()
        if workflow.info().is_continue_as_new_suggested():
            return
        for task in [task for task in tasks.values() if task.id not in self._running]:
            if isinstance(task, Say):  # It reaches the user as the result of their update.
                ledger.answer(Done(task.id))
                return
            scene = replace(state, awaited=(), background=())
            job = pack(Job(task, scene if isinstance(task, CodeTask) else None))
            size = len(job) if task in state.awaited else 0  # No turn waits for a summary.
            taken = sum(running.size for running in self._running.values())
            if taken and taken + size > wire.RUNNING_BYTES:
                return
            work = asyncio.create_task(self._carry_out(ledger, task, job))
            self._running[task.id] = _Running(work, size)

    async def _carry_out(self, ledger: Ledger, task: Task, job: bytes) -> None:
        try:
            while (answer := await self._perform(task, job)) is None:
                await workflow.sleep(_WAIT_FOR_NEWER_WORKER)
        except ActivityError:
            answer = Failed(task.id, Problem("unknown", "The worker stopped while this ran."))
        if self._running.pop(task.id, None):
            ledger.answer(answer)

    async def _perform(self, task: Task, job: bytes) -> Done | Failed | None:
        """None if the worker was too old for the task, and did not begin it."""
        name, once = type(task).__name__, False
        if isinstance(task, RunTool | RunAction):
            name, once = f"{name} {task.name}", not task.idempotent
        payload = await workflow.execute_activity(
            wire.PERFORM,
            job,
            result_type=bytes,
            summary=name,
            start_to_close_timeout=_LONGEST_TASK,
            heartbeat_timeout=timedelta(seconds=self._heartbeat_timeout),
            retry_policy=RetryPolicy(maximum_attempts=1 if once else ATTEMPTS),
        )
        answer: Done | Failed | None = unpack(payload, Done | Failed | None)
        return answer

    def _carried(self) -> Carried:
        if (ledger := self._ledger) is None:
            return Carried()
        return Carried(ledger.state, self._fingerprint, self._heartbeat_timeout, *ledger.receipts())


def _log(mishap: Mishap) -> None:
    workflow.logger.warning("%s failed. %s", mishap.what, mishap.problem.message)
