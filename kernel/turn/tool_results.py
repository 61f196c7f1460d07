"""The outcomes of a reply's calls, in call order: their writes, their move and their results."""

from msgspec.structs import replace

from turnstep.effects import Changes, Message, Mishap, Problem, ToolOutput, ToolResult
from turnstep.kernel import queries, wording
from turnstep.kernel.draft import Draft
from turnstep.kernel.prompt.tokens import clip
from turnstep.kernel.spec.conditions import holds
from turnstep.kernel.spec.layout import Offer
from turnstep.kernel.spec.limits import attachments_fault, exceeds
from turnstep.kernel.spec.parts import Edge, ToolSpec
from turnstep.kernel.state import Call, Move
from turnstep.kernel.turn import stack, transitions
from turnstep.kernel.turn.data import patched, write


def apply_writes(d: Draft, count: int) -> None:
    """Apply what the reply's first `count` calls wrote, as far as that is yet to be done."""
    p = d.progress
    if (done := p.calls_written) < count:
        written = [_write(d, call) for call in p.calls[done:count]]
        p.calls, p.calls_written = (*p.calls[:done], *written, *p.calls[count:]), count


def moves(d: Draft, call: Call) -> bool:
    """Whether a call that is over would move the conversation, on the data as it is now."""
    if call.output is None:
        return False
    return isinstance(_move(d, queries.layout(d).offers[call.name], call.output), Move)


def report(d: Draft) -> None:
    """Every write comes before any move, so a guard sees the data that the move takes along."""
    p, here = d.progress, queries.layout(d)
    apply_writes(d, len(p.calls))
    calls = _noting_overwrites(tuple([_as_the_stack_now_is(d, call) for call in p.calls]))
    results = [_result(d, call) for call in calls]
    for at, call in enumerate(calls):
        if call.proposed is not None and p.move is not None:
            results[at] = replace(results[at], content=wording.AFTER_MOVE, is_error=True)
        elif call.proposed is not None:
            p.proposed += (call.proposed,)
    tokens = here.memory.max_result_tokens
    if here.memory.max_tokens is not None:
        tokens = min(tokens, here.memory.max_tokens // 2)
    clipped = [replace(result, content=clip(result.content, tokens)) for result in results]
    files = [replace(f, call_id=c.id) for c in calls if c.output for f in c.output.attachments]
    d.has_attachments = d.has_attachments or bool(files)
    d.record(Message("user", (*results, *files)), Message("user", (*clipped, *files)))
    p.calls, p.calls_written = (), 0


def _write(d: Draft, call: Call) -> Call:
    here, output = queries.layout(d), call.output
    if output is None or (tool := here.offers[call.name].tool) is None:
        return call
    if here.offers[call.name].form is not None and not call.submits:  # Its tool has not run.
        return call
    changes = Changes(output.state, output.local)
    fault = _broken_promise(d, tool, output) or _task_fault(d, call, output)
    if fault := fault or write(d, here.phase.name, tool.sets, changes, output.arrival):
        return _faulty(d, call, wording.changes_not_kept(fault))
    limit = d.spec.limits.tool_result_bytes
    if exceeds(output.content, limit) or exceeds(output.say or "", limit):
        return _faulty(d, call, wording.long_result(limit))
    if output.go is not None and output.go not in _targets(tool, here.offers[call.name]):
        return _faulty(d, call, wording.undeclared_move(output.go))
    if fault := attachments_fault(output.attachments, d.spec.limits):
        d.effects.append(Mishap(f"Tool {call.name!r}", Problem("limit", fault)))
        output = replace(output, attachments=())
        call = replace(
            call, output=output, note=_joined(call.note, wording.attachments_left_out(fault))
        )
    if output.finish:
        stack.end(d, here.member.name, "finished", output.returned)
    if output.begin is not None and (error := stack.bring_to_top(d, output.begin, output.arrival)):
        return replace(call, output=replace(output, say=None), note=_joined(call.note, error))
    return call


def _task_fault(d: Draft, call: Call, output: ToolOutput) -> str | None:
    member = queries.layout(d).member
    if call.submits and output.local is not None:
        return wording.FORM_HAS_NO_LOCAL
    if output.finish and not member.is_subflow:
        return wording.NO_SUBFLOW
    if output.begin is not None and output.begin not in member.tasks:
        return wording.unknown_task(output.begin)
    if output.begin in d.spec.form_named and output.arrival is not None:
        return wording.VALUES_FOR_FORM
    return None


def _as_the_stack_now_is(d: Draft, call: Call) -> Call:
    if call.submits and call.proposed and queries.frame(d, call.name) is None:
        return replace(call, proposed=None, error=wording.TASK_NOT_OPEN)
    if call.opened_task and call.error == wording.REPEATED_CALL:  # It must leave nothing over.
        stack.end(d, call.name, "cancelled")
    return call


def _broken_promise(d: Draft, tool: ToolSpec, output: ToolOutput) -> str | None:
    data = patched(d.data, output.state) if tool.ensures else d.data
    unset = [key for key in tool.ensures if data.get(key) is None]
    return wording.promise_broken(unset) if unset else None


def _noting_overwrites(calls: tuple[Call, ...]) -> list[Call]:
    """A call that started before an earlier one had written may undo that one's work."""
    noted = []
    for at, call in enumerate(calls):
        later = {key for c in calls[at + 1 :] if c.follows <= at for key in _written(c)}
        if lost := [key for bag, key in _written(call) if (bag, key) in later]:
            call = replace(call, note=_joined(call.note, wording.overwritten(lost)))
        noted.append(call)
    return noted


def _written(call: Call) -> list[tuple[int, str]]:
    """The keys that a call wrote, each with the number of its bag."""
    patches = (call.output.state, call.output.local) if call.output else ()
    return [(bag, key) for bag, p in enumerate(patches) if p for key in (*p.set, *p.unset)]


def _targets(tool: ToolSpec, offer: Offer) -> tuple[str, ...]:
    return (*tool.goes_to, *(edge.target for edge in offer.edges))


def _faulty(d: Draft, call: Call, fault: str) -> Call:
    """The author's mistake, which the author must hear of as well as the model."""
    d.effects.append(Mishap(f"Tool {call.name!r}", Problem("invalid", fault)))
    return replace(call, output=None, error=fault)


def _result(d: Draft, call: Call) -> ToolResult:
    p = d.progress
    if call.proposed is not None:
        return ToolResult(call.id, call.name, _joined(wording.AWAITS_CONFIRMATION, call.note))
    if call.output is None:
        return ToolResult(call.id, call.name, _joined(call.error, call.note), is_error=True)
    offer = queries.layout(d).offers[call.name]
    if offer.kind == "aside":
        p.aside = True
        return ToolResult(call.id, call.name, wording.ANSWER_ASIDE)
    content, move = call.output.content, _move(d, offer, call.output)
    if isinstance(move, Move) and p.move is not None:
        move = wording.already_moved(p.move.target)
    elif isinstance(move, Move):
        p.move = move
        if transitions.limit_on(d, move.target):
            move = wording.TOO_MANY_MOVES
        elif not content.strip():
            content = wording.moved(move.target)
    if isinstance(move, str):
        content = _joined(content, call.note, wording.did_not_move(move))
        # A tool of the author's has done its work, even if it could not move on.
        return ToolResult(call.id, call.name, content, is_error=offer.tool is None)
    if call.output.say is not None and call.output.say.strip():
        p.sayings += (call.output.say,)
    return ToolResult(call.id, call.name, _joined(content, call.note) or wording.DONE)


def _move(d: Draft, offer: Offer, output: ToolOutput) -> Move | str | None:
    """Where the call leads, or why it cannot, or None if it stays."""
    leads_on = offer.kind in ("edge", "jump", "back") or output.back or output.go is not None
    if leads_on and stack.has_left(d):
        return wording.SUBFLOW_ENDED
    if offer.kind == "back" or output.back:
        if not d.returns:
            return wording.NO_WAY_BACK
        return Move(d.returns[-1], output.arrival, back=True)
    if offer.kind == "jump":
        return _along(d, offer.target, offer, output)
    if offer.kind == "edge":
        edge = queries.open_edge(d, offer.edges)
        return _why_shut(d, offer.edges) if edge is None else Move(edge.target)
    return None if output.go is None else _along(d, output.go, offer, output)


def _along(d: Draft, target: str, offer: Offer, output: ToolOutput) -> Move | str:
    """A move obeys the contract of the tool's own edge, or else of some edge that leads there."""
    edges = tuple([edge for edge in offer.edges if edge.target == target])
    edges = edges or _ways_to(d, target)
    if edges and queries.open_edge(d, edges) is None:
        return _why_shut(d, edges)
    return Move(target, output.arrival)


def _ways_to(d: Draft, target: str) -> tuple[Edge, ...]:
    """The edges to `target` whose contract a tool's own move may meet.

    An edge that only its condition fires counts while that condition holds. Otherwise a tool could
    use `Edge("a", "b", when=Has("vip"))` to get around another edge's `requires_user_turn`.
    """
    edges = [
        edge for edge in queries.layout(d).edges if edge.target == target and not edge.is_for_host
    ]
    data = queries.scope(d)
    live = [e for e in edges if e.on or e.tool_only or e.when is None or holds(e.when, data)]
    return tuple(live or [edge for edge in edges if edge.requires_user_turn])


def _why_shut(d: Draft, edges: tuple[Edge, ...]) -> str:
    if any(not queries.is_guarded(d, edge) for edge in edges):
        return wording.EDGE_AWAITS_USER
    return wording.EDGE_GUARDED


def _joined(*texts: str) -> str:
    return "\n\n".join([text for text in texts if text.strip()])
