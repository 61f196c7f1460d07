"""A reply's tool calls, from the reply until each is over.

`start` has `calls` make a `Call` of each. Whenever something has happened, `_admit_ready` takes
each call that `ordering` no longer holds back to `admission`. The `gather` stage comes once nothing
is awaited, and hands the outcomes to `tool_results`.
"""

import msgspec
from msgspec.structs import replace

from turnstep.effects import (
    AskApproval,
    CheckArguments,
    Checked,
    CheckFields,
    Decision,
    Message,
    Problem,
    ProposedCall,
    RunGuard,
    RunGuardrail,
    RunTool,
    ToolOutput,
    TurnParked,
    Words,
    WriteQuestion,
)
from turnstep.kernel import queries, wording
from turnstep.kernel.draft import Draft
from turnstep.kernel.state import Call, Stage
from turnstep.kernel.turn import calls, forms, lifecycle, speech, stack, tool_results
from turnstep.kernel.turn.admission import admit, release
from turnstep.kernel.turn.ordering import calls_awaited

_MAY_HAVE_ACTED = ("timeout", "unknown")


def start(d: Draft, reply: Message) -> Stage | None:
    """Record a reply that has calls, and set them going."""
    if problem := calls.too_many(d, reply):
        lifecycle.fail(d, problem, "speak")
        return None
    d.refusals = 0
    reply, remembered, d.progress.calls = calls.from_reply(d, reply)
    speech.utter(d, reply, last=False, remembered=remembered)
    _go_on(d)
    return "gather"


def start_confirmed(d: Draft, confirmed: tuple[ProposedCall, ...]) -> None:
    """Make the calls that the customer has said yes to, as if the model had just made them."""
    reply, d.progress.calls = calls.from_confirmed(d, confirmed)
    d.record(reply)
    _go_on(d)


def gather(d: Draft) -> Stage:
    if not all(call.is_over for call in d.progress.calls):  # They waited for a withdrawn approval.
        _go_on(d)
        return "gather"
    tool_results.report(d)
    return "route"


def on_checked(d: Draft, task: CheckArguments, result: Checked) -> None:
    call = _answered(d, task.id)
    _go_on(d, replace(call, arguments=result.arguments, passed=(*call.passed, "arguments")))


def on_fields_checked(d: Draft, task: CheckFields, result: Checked) -> None:
    form = d.spec.form_named[task.name]
    _go_on(d, forms.on_checked(d, _answered(d, task.id), form, task.arguments, result))


def on_fields_failure(d: Draft, task: CheckFields, problem: Problem) -> None:
    form = d.spec.form_named[task.name]
    _go_on(d, forms.on_failure(d, _answered(d, task.id), form, problem))


def on_guarded(d: Draft, task: RunGuard, result: None) -> None:
    call = _answered(d, task.id)
    _go_on(d, replace(call, passed=(*call.passed, "guard")))


def on_question(d: Draft, task: WriteQuestion, result: Words) -> None:
    call = _answered(d, task.id)
    _go_on(d, replace(call, question=result.text or "", passed=(*call.passed, "question")))


def on_question_vetted(d: Draft, task: RunGuardrail, result: Words) -> None:
    """A question is said word for word, so its call is refused if a guardrail alters any of it."""
    call = _answered(d, task.id)
    if result.text is None or task.text.casefold() in result.text.casefold():
        _go_on(d, replace(call, passed=(*call.passed, task.role)))
    else:
        _go_on(d, call.refused(wording.CANNOT_BE_SHOWN))


def on_check_failure(
    d: Draft, task: CheckArguments | RunGuard | WriteQuestion | RunGuardrail, problem: Problem
) -> None:
    is_meant = problem.kind in ("declined", "invalid") and problem.message.strip()
    error = problem.message if is_meant else wording.check_failed(problem.message)
    _go_on(d, _answered(d, task.id).refused(error))


def on_output(d: Draft, task: RunTool, output: ToolOutput) -> None:
    call = _answered(d, task.id)
    if call.submits:
        stack.end(d, call.name, "finished")
    _go_on(d, replace(call, output=output))


def on_tool_failure(d: Draft, task: RunTool, problem: Problem) -> None:
    call = _answered(d, task.id)
    if problem.kind in _MAY_HAVE_ACTED or call.repeated:
        error = wording.outcome_unknown(problem.message)
        if call.submits:  # Left open, it would invite a second run.
            stack.end(d, call.name, "dropped")
    else:
        release(d, task)
        error = problem.message or wording.TOOL_FAILED
    _go_on(d, replace(call, error=error))


def on_repeat(d: Draft, task: RunTool) -> None:
    """After a crash, an idempotent tool is asked for again."""
    if d.spec.behaviour.doubts_repeated_failure:
        _put(d, replace(_answered(d, task.id), task=task.id, repeated=True))


def on_decision(d: Draft, task: AskApproval, decision: Decision) -> None:
    if not decision.approve:
        _go_on(d, _denied(d, task, decision.reason))
        return
    release(d, task)
    call = replace(_answered(d, task.id), arguments=task.arguments, passed=("approval",))
    if decision.arguments is not None and decision.arguments != task.arguments:
        note = wording.arguments_edited(msgspec.json.encode(decision.arguments).decode())
        call = replace(call, arguments=decision.arguments, note=note)
        if call.submits:
            forms.take_edit(d, call.name, task.arguments, decision.arguments)
    _go_on(d, call)


def on_approval_failure(d: Draft, task: AskApproval, problem: Problem) -> None:
    _go_on(d, _denied(d, task, problem.message))


def time_out_approval(d: Draft, id: str) -> None:
    task = next(task for task in queries.approvals(d) if task.id == id)
    d.cancel(task)
    _go_on(d, _denied(d, task, wording.NO_DECISION_IN_TIME))


def park_if_waiting(d: Draft) -> None:
    """Report a turn that waits for decisions alone, unless the conversation has moved on."""
    p = d.progress
    if queries.status(d) != "parked":
        return
    if d.queue:
        p.ending = "interrupted"
        withdraw_approvals(d)
        return
    text, phase = "\n\n".join(p.said), queries.layout(d).phase.name
    d.effects.append(
        TurnParked(p.cause, p.message_id, text, phase, d.turn, queries.approvals(d), p.usage)
    )
    p.said, p.usage = (), None
    p.has_parked = d.spec.behaviour.edges_wait_for_heard_reply


def withdraw_approvals(d: Draft) -> None:
    for task in queries.approvals(d):
        d.cancel(task)
        _put(d, _denied(d, task, wording.MOVED_ON_BEFORE_DECISION))


def _go_on(d: Draft, changed: Call | None = None) -> None:
    if changed is not None:
        _put(d, changed)
        d.progress.has_parked = False
    _admit_ready(d)
    park_if_waiting(d)


def _admit_ready(d: Draft) -> None:
    p = d.progress
    for at in range(len(p.calls)):
        if (call := p.calls[at]).is_over or call.task:
            continue
        count = calls_awaited(d, at)
        if all(earlier.is_over for earlier in p.calls[:count]):
            tool_results.apply_writes(d, count)
            error = _held_up(d, call, p.calls[:count])
            _put(d, call.refused(error) if error else admit(d, call))


def _held_up(d: Draft, call: Call, earlier: tuple[Call, ...]) -> str | None:
    """Why a call may not follow these, in a flow whose calls run strictly one after another."""
    here = queries.layout(d)
    if here.member.parallel_calls:
        return None
    if any(tool_results.moves(d, each) for each in earlier):
        return wording.AFTER_MOVE
    offer = here.offers.get(call.name)
    if earlier and stack.due_move(d) and not (offer and offer.kind in ("subflow", "cancel")):
        return wording.AFTER_MOVE
    if call.name not in here.confirmed_tools and any(each.proposed for each in earlier):
        return wording.AFTER_QUESTION
    return None


def _denied(d: Draft, task: AskApproval, reason: str) -> Call:
    release(d, task)
    return _answered(d, task.id).refused(wording.not_approved(reason))


def _answered(d: Draft, task_id: str) -> Call:
    """The call that waited on this task, and no longer does."""
    return replace(next(call for call in d.progress.calls if call.task == task_id), task="")


def _put(d: Draft, call: Call) -> None:
    d.progress.calls = tuple([call if old.id == call.id else old for old in d.progress.calls])
