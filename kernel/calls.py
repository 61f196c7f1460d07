"""A reply's tool calls, from the reply until each has been run, refused or decided on."""

import re

import msgspec
from msgspec.structs import replace

from turnstep.effects import (
    AskApproval,
    Data,
    Decision,
    Message,
    Problem,
    Request,
    RunTool,
    ToolCall,
    ToolOutput,
    TurnParked,
)
from turnstep.kernel import queries, turns
from turnstep.kernel.draft import Draft
from turnstep.kernel.parts import Limits, ToolSpec
from turnstep.kernel.places import tool_name
from turnstep.kernel.state import Call
from turnstep.kernel.storable import data_fault, exceeds

_SAFE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")

_MAY_HAVE_ACTED = ("timeout", "unknown")


def start(d: Draft, request: Request, reply: Message) -> None:
    """Record a reply that has calls, and set each of them going."""
    p, limits = d.progress, d.spec.limits
    if len(reply.calls) > limits.calls_per_reply:
        turns.fail(d, turns.over_limit("calls_per_reply", limits.calls_per_reply), "speak")
        return
    d.refusals = 0
    reply = _with_own_ids(d, reply)
    parsed = {call.id: _arguments(call.arguments, limits) for call in reply.calls}
    parts = [_sendable(x, parsed[x.id]) if isinstance(x, ToolCall) else x for x in reply.parts]
    d.record(reply, Message("assistant", tuple(parts)))
    if reply.text:
        d.say(reply.text, last=False)
    offered = [tool.name for tool in request.tools]
    p.calls = tuple([_start(d, call, parsed[call.id], offered) for call in reply.calls])
    p.stage = "gather"
    park_if_waiting(d)


def on_output(d: Draft, task: RunTool, output: ToolOutput) -> None:
    _settle(d, replace(_call(d, task.id), task="", output=output))


def on_tool_failure(d: Draft, task: RunTool, problem: Problem) -> None:
    if problem.kind in _MAY_HAVE_ACTED:
        error = (
            f"Outcome unknown: {problem.message} Do not assume that it worked, or that it failed."
        )
    else:
        _release(d, task.name)
        error = problem.message or "The tool failed."
    _settle(d, replace(_call(d, task.id), task="", error=error))


def on_decision(d: Draft, task: AskApproval, decision: Decision) -> None:
    call = _call(d, task.id)
    if not decision.approve:
        _settle(d, _denied(d, call, decision.reason))
        return
    arguments = task.arguments
    if decision.arguments is not None and decision.arguments != arguments:
        arguments = decision.arguments
        changed = msgspec.json.encode(arguments).decode()
        call = replace(call, note=f"Whoever approved this changed its arguments to {changed}.")
    _settle(d, _run(d, call, _tool(d, call.name), arguments))


def on_approval_failure(d: Draft, task: AskApproval, problem: Problem) -> None:
    _settle(d, _denied(d, _call(d, task.id), problem.message))


def park_if_waiting(d: Draft) -> None:
    """Report a turn that waits for decisions alone, unless the conversation has moved on."""
    p = d.progress
    if queries.status(d) != "parked":
        return
    if d.queue:
        p.ending = "interrupted"
        withdraw_approvals(d)
        return
    text, phase = "\n\n".join(p.said), queries.place(d).phase.name
    d.effects.append(
        TurnParked(p.cause, p.message_id, text, phase, d.turn, queries.approvals(d), p.usage)
    )
    p.said, p.usage = (), None


def withdraw_approvals(d: Draft) -> None:
    for task in queries.approvals(d):
        d.cancel(task)
        _put(d, _denied(d, _call(d, task.id), "The conversation moved on before a decision."))


def _start(d: Draft, asked: ToolCall, arguments: Data | str, offered: list[str]) -> Call:
    call = Call(asked.id, tool_name(asked.name))
    if asked.name not in offered:
        return replace(call, error=_not_offered(d, call.name, offered))
    if isinstance(arguments, str):
        return replace(call, error=arguments)
    tool = queries.place(d).offers[call.name].tool
    if tool is None:
        return replace(call, output=ToolOutput())
    required = tool.schema.parameters.get("required")
    if isinstance(required, list) and (missing := [k for k in required if k not in [*arguments]]):
        return replace(call, error=f"Missing arguments: {missing}. Call it again with them.")
    if tool.once:
        if call.name in d.spent:
            return replace(call, error=f"{call.name} may run only once, and was already called.")
        d.spent += (call.name,)
    if not tool.approval:
        return _run(d, call, tool, arguments)
    id = d.next_id()
    d.ask(AskApproval(id, call.name, arguments, call.id))
    return replace(call, task=id)


def _not_offered(d: Draft, name: str, offered: list[str]) -> str:
    choice = f"The tools on offer are: {', '.join(offered)}." if offered else "There are none."
    words = f"The tool {name!r} is not on offer now. {choice}"
    offer = queries.place(d).offers.get(name)
    if offer and offer.tool is None and any(queries.awaits_user(d, e) for e in offer.edges):
        return f"{words} Ask the user first."
    return words


def _run(d: Draft, call: Call, tool: ToolSpec, arguments: Data) -> Call:
    id, phase = d.next_id(), queries.place(d).phase.name
    key = f"{d.nonce}:{id}"
    d.ask(RunTool(id, phase, call.name, arguments, call.id, key, tool.timeout, tool.idempotent))
    return replace(call, task=id)


def _denied(d: Draft, call: Call, reason: str) -> Call:
    _release(d, call.name)
    return replace(call, task="", error=f"Not approved, so it did not run. {reason}".strip())


def _release(d: Draft, name: str) -> None:
    if _tool(d, name).once:
        d.spent = tuple([other for other in d.spent if other != name])


def _tool(d: Draft, name: str) -> ToolSpec:
    tool = queries.place(d).offers[name].tool
    assert tool is not None
    return tool


def _call(d: Draft, task_id: str) -> Call:
    return next(call for call in d.progress.calls if call.task == task_id)


def _put(d: Draft, call: Call) -> None:
    d.progress.calls = tuple([call if old.id == call.id else old for old in d.progress.calls])


def _settle(d: Draft, call: Call) -> None:
    _put(d, call)
    park_if_waiting(d)


def _with_own_ids(d: Draft, reply: Message) -> Message:
    """Keep the provider's call ids, but for those that are in use or that another would refuse."""
    earlier = [*d.progress.messages, *(m for h in d.histories.values() for m in h.messages)]
    used = {part.id for message in earlier for part in message.parts if type(part) is ToolCall}
    parts = list(reply.parts)
    for at, part in enumerate(parts):
        if isinstance(part, ToolCall):
            id, tries = part.id, 0
            while id in used or not _SAFE_ID.fullmatch(id):
                id, tries = f"call_{d.seq}_{at + tries}", tries + 1
            used.add(id)
            parts[at] = replace(part, id=id)
    return Message("assistant", tuple(parts))


def _arguments(text: str, limits: Limits) -> Data | str:
    """The arguments, or what to tell the model is wrong with them."""
    if exceeds(text, limits.message_bytes):
        return f"The arguments are over the limit of {limits.message_bytes} bytes. Send less."
    try:
        value = msgspec.json.decode(text) if text.strip() else {}
    except (ValueError, RecursionError):
        value = None
    # One wording for all, since the parser's own would tie a replay to its version.
    if not isinstance(value, dict) or data_fault(value, limits):
        return "The arguments are not a valid JSON object. Call the tool again with one."
    return value


def _sendable(call: ToolCall, arguments: Data | str) -> ToolCall:
    """The call as later requests hold it, which no provider refuses."""
    text = call.arguments if arguments and isinstance(arguments, dict) else "{}"
    return ToolCall(call.id, tool_name(call.name), text)
