"""Applying the outcomes of a reply's calls, in call order, once they are all in."""

from msgspec.structs import replace

from turnstep.effects import Changes, Message, Mishap, Problem, ToolOutput, ToolResult
from turnstep.kernel import queries, transitions
from turnstep.kernel.conditions import holds
from turnstep.kernel.data import write
from turnstep.kernel.draft import Draft
from turnstep.kernel.parts import Edge, ToolSpec
from turnstep.kernel.places import Offer
from turnstep.kernel.state import Call, Move
from turnstep.kernel.storable import exceeds
from turnstep.kernel.tokens import clip

_ASIDE = "Answer the user's question briefly, then offer to go back to the task."


def gather(d: Draft) -> None:
    """Every write comes before any move, so a guard sees the data that the move takes along."""
    p, here = d.progress, queries.place(d)
    written = _noting_overwrites([_write(d, call) for call in p.calls])
    results = [_result(d, call) for call in written]
    tokens = here.memory.max_result_tokens
    if here.memory.max_tokens is not None:
        tokens = min(tokens, here.memory.max_tokens // 2)
    clipped = [replace(result, content=clip(result.content, tokens)) for result in results]
    d.record(Message("user", tuple(results)), Message("user", tuple(clipped)))
    p.calls, p.stage = (), "route"


def _write(d: Draft, call: Call) -> Call:
    here, output = queries.place(d), call.output
    if output is None or (tool := here.offers[call.name].tool) is None:
        return call
    changes = Changes(output.state, output.local)
    if fault := write(d, here.phase.name, tool.sets, changes, output.arrival):
        return _faulty(d, call, f"The tool ran, but its changes were not kept. {fault}")
    limit = d.spec.limits.tool_result_bytes
    if exceeds(output.content, limit):
        return _faulty(
            d,
            call,
            f"The tool ran, but its result is over the limit of {limit} bytes. "
            "Return less, or raise Limits.tool_result_bytes.",
        )
    if output.go is not None and output.go not in _targets(tool, here.offers[call.name]):
        return _faulty(
            d, call, f"The tool ran, but its goes_to= does not list {output.go!r}. Add that."
        )
    return call


def _noting_overwrites(calls: list[Call]) -> list[Call]:
    """The calls all started from the same data, so a later one may undo an earlier one's work."""
    noted = []
    later: set[tuple[int, str]] = set()
    for call in reversed(calls):
        keys = _written(call)
        if lost := ", ".join([repr(key) for bag, key in keys if (bag, key) in later]):
            note = f"A later call in this reply overwrote what this one stored as {lost}."
            call = replace(call, note=_joined(call.note, note))
        later.update(keys)
        noted.append(call)
    return noted[::-1]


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
    if call.output is None:
        return ToolResult(call.id, call.name, _joined(call.error, call.note), is_error=True)
    offer = queries.place(d).offers[call.name]
    if offer.kind == "aside":
        p.aside = True
        return ToolResult(call.id, call.name, _ASIDE)
    content, move = call.output.content, _move(d, offer, call.output)
    if isinstance(move, Move) and p.move is not None:
        move = f"an earlier call has already moved it to {p.move.target}."
    elif isinstance(move, Move):
        p.move = move
        if transitions.limit_on(d, move.target):
            move = "there have been too many moves in this turn."
        elif not content.strip():
            content = f"Moved to {move.target}."
    if isinstance(move, str):
        content = _joined(content, call.note, f"The conversation did not move: {move}")
        # A tool of the author's has done its work, even if it could not move on.
        return ToolResult(call.id, call.name, content, is_error=offer.tool is None)
    return ToolResult(call.id, call.name, _joined(content, call.note) or "Done.")


def _move(d: Draft, offer: Offer, output: ToolOutput) -> Move | str | None:
    """Where the call leads, or why it cannot, or None if it stays."""
    if offer.kind == "back" or output.back:
        if not d.returns:
            return "there is nothing to go back to."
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
    """An edge that waits for its condition and has no name is no way around another's contract."""
    edges = [edge for edge in queries.place(d).edges if edge.target == target]
    data = queries.scope(d)
    live = [e for e in edges if e.on or e.tool_only or e.when is None or holds(e.when, data)]
    return tuple(live or [edge for edge in edges if edge.requires_user_turn])


def _why_shut(d: Draft, edges: tuple[Edge, ...]) -> str:
    if any(not queries.is_guarded(d, edge) for edge in edges):
        return "ask the user first, and wait for their answer."
    return "what it needs is not in place yet."


def _joined(*texts: str) -> str:
    return "\n\n".join([text for text in texts if text.strip()])
