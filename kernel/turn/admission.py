"""Whether a tool call may run. `admit` is the only place that starts a tool.

Every call passes these steps, in order. One that is stopped gets an error result that says why.

1. The tool is on offer. A call of a form goes further only once it completes that form.
2. If it has a policy, its arguments are checked and their defaults filled in.
3. `allow`, `once` and `once_per` hold.
4. Its guard returns.
5. The customer has confirmed these very arguments, and this very question.
6. A member of staff has approved.

Steps 2, 4, 5 and 6 may need an answer from outside. `admit` then asks for it and returns, and is
called again from the top when it comes. So the steps that the kernel can take by itself are taken
afresh at the very moment that the tool starts. `Call.passed` lists the answers that are in. A wait
for a person empties it, so after one everything is checked again.
"""

from msgspec.structs import replace

from turnstep.effects import (
    AskApproval,
    CheckArguments,
    Data,
    ProposedCall,
    RunGuard,
    RunGuardrail,
    RunTool,
    Task,
    ToolOutput,
    WriteQuestion,
)
from turnstep.kernel import queries, wording
from turnstep.kernel.draft import Draft
from turnstep.kernel.spec.conditions import describe, holds
from turnstep.kernel.spec.layout import Offer
from turnstep.kernel.spec.parts import ToolSpec
from turnstep.kernel.state import Call
from turnstep.kernel.turn import data, forms, questions, stack
from turnstep.kernel.turn.claims import claims


def admit(d: Draft, call: Call) -> Call:
    """The call, now refused, waiting for an answer, left for the customer, or running."""
    here, arguments = queries.layout(d), call.arguments
    assert arguments is not None
    if d.progress.ending == "interrupted":
        return call.refused(wording.CUT_IN)
    offer = here.offers.get(call.name)
    if offer is None or not queries.is_offered(d, offer):
        return call.refused(not_offered(d, call.name))
    if offer.kind == "tool" and stack.has_left(d):
        return call.refused(wording.AFTER_MOVE)
    if (tool := offer.tool) is None:
        return _implied(d, call, offer)
    if offer.form is not None and "fields" not in call.passed:
        call = forms.check_fields(d, call, offer.form)
        return call if call.task or call.is_over else admit(d, call)

    about = (here.phase.name, call.name, arguments, tool.timeout)
    if (tool.has_policy or offer.form) and "arguments" not in call.passed:
        return _asking(d, call, CheckArguments(d.next_id(), *about))
    if error := _broken_rule(d, call, tool, arguments):
        return call.refused(error)
    if tool.guard and "guard" not in call.passed:
        return _asking(d, call, RunGuard(d.next_id(), *about))
    if tool.confirm is True and "question" not in call.passed:
        return _asking(d, call, WriteQuestion(d.next_id(), *about))
    if tool.confirm:
        if (question := questions.about(d, tool, arguments, call.question)) is None:
            return call.refused(wording.CANNOT_ASK)
        if (proposed := ProposedCall(call.name, arguments, question)) != call.confirmed:
            return _propose(d, call, proposed)

    id = d.next_id()
    if tool.once:
        d.spent += (call.name,)
    if tool.approval and "approval" not in call.passed:
        d.ask(AskApproval(id, call.name, arguments, call.id))
    else:
        if tool.once_per:
            d.spent += claims(tool, arguments)
        if tool.consumes:
            data.remove(d, None if offer.form else here.bag, tool.consumes)
        phase, key = here.phase.name, f"{d.nonce}:{id}"
        settings = (tool.timeout, tool.idempotent, tool.filler)
        d.ask(RunTool(id, phase, call.name, arguments, call.id, key, *settings))
    return replace(call, task=id, arguments=None, follows=d.progress.calls_written)


def release(d: Draft, task: RunTool | AskApproval) -> None:
    """The task is known not to have acted, so it no longer counts for `once` or `once_per`."""
    tool = queries.layout(d).offers[task.name].tool
    assert tool is not None
    held = [task.name] if tool.once else []
    if tool.once_per and isinstance(task, RunTool):
        held += claims(tool, task.arguments)
    d.spent = tuple([other for other in d.spent if other not in held])


def not_offered(d: Draft, name: str) -> str:
    words = wording.not_offered(name, [offer.schema.name for offer in queries.offers(d)])
    offer = queries.layout(d).offers.get(name)
    if offer is None or not (offer.tool is None or d.spec.behaviour.withholds_tool_of_shut_edge):
        return words
    awaits_user = any(queries.awaits_user(d, edge) for edge in offer.edges)
    return f"{words} {wording.ASK_FIRST}" if awaits_user else words


def _implied(d: Draft, call: Call, offer: Offer) -> Call:
    """A tool with no code. Those that move the conversation do so when the results are in."""
    content = ""
    if offer.kind == "subflow":
        if error := stack.bring_to_top(d, call.name):
            return call.refused(error)
        content = wording.subflow_started(call.name)
    elif offer.kind == "cancel":
        content = wording.task_cancelled(d.stack[-1].name)
        stack.end(d, d.stack[-1].name, "cancelled")
    return replace(call, arguments=None, output=ToolOutput(content))


def _propose(d: Draft, call: Call, proposed: ProposedCall) -> Call:
    """Leave the call for the customer, once `before_reply` has seen the model's words in it."""
    phase = queries.layout(d).phase
    roles = phase.reply_guardrails if proposed.arguments else ()
    for role in roles:
        if role not in call.passed:
            about = (phase.name, role, proposed.question, phase.timeout, call.id)
            return _asking(d, call, RunGuardrail(d.next_id(), *about))
    return replace(call, arguments=None, proposed=proposed)


def _asking(d: Draft, call: Call, task: Task) -> Call:
    d.ask(task)
    return replace(call, task=task.id)


def _broken_rule(d: Draft, call: Call, tool: ToolSpec, arguments: Data) -> str | None:
    if tool.allow is not None and not holds(
        tool.allow, queries.scope_of(d, tool), tool.typed(arguments)
    ):
        return wording.not_allowed(describe(tool.allow))
    # The customer is not asked to agree to two calls of which only one could run.
    p = d.progress
    rivals = [c.proposed.arguments for c in p.calls if c.proposed and c.name == call.name]
    if tool.once and (call.name in d.spent or rivals):
        return wording.only_once(call.name)
    if tool.once_per:
        taken = [*d.spent, *[claim for other in rivals for claim in claims(tool, other)]]
        if not set(taken).isdisjoint(claims(tool, arguments)):
            return wording.only_once_per(call.name, tool.once_per)
    if tool.confirm and call.confirmed is None:
        rivals += [each.arguments for each in p.confirmed if each.name == call.name]
        if tool.typed(arguments) in map(tool.typed, rivals):
            return wording.REPEATED_CALL
    return None
