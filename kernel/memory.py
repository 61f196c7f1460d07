"""How turns join memories, and how the view gives way when a provider will not take it."""

from msgspec.structs import replace

from turnstep.effects import Message, Text, ToolResult
from turnstep.kernel import queries, summaries
from turnstep.kernel.draft import Draft
from turnstep.kernel.history import EMPTY, History, opens_turn
from turnstep.kernel.parts import Memory, PhaseSpec
from turnstep.kernel.places import Place
from turnstep.kernel.state import Work
from turnstep.kernel.tokens import clip, estimate_tokens, message_tokens
from turnstep.kernel.view import STAND_IN, view
from turnstep.kernel.window import above_floor, fit, within

SET_ASIDE = "[Left out, because the model's provider would not take it.]"

_SHRINK_BY = (2, 4, 8)
"""What each overflow of a turn divides the history by. One more leaves none of it."""

_SHORTEST_RESULT = 100
"""An overflow cuts no result to fewer tokens than this."""

_REFUSALS_UNTIL_SUSPECT = 3


def request_messages(d: Draft, memory: Memory) -> tuple[Message, ...]:
    """The view for a model call, which also moves the window."""
    p = d.progress
    if not p.messages or p.messages[-1].role == "assistant":
        p.messages += (STAND_IN,)
    before = d.histories.get(memory.name, EMPTY)
    history = fit(before, memory, p.messages)
    if history is not before:
        d.histories = d.histories | {memory.name: history}
    return view(above_floor(history, memory, p.floor) if p.floor else history, p.messages)


def commit(d: Draft, here: Place) -> None:
    """Add the turn to the current memory, and to each that it left as far as it had got."""
    p = d.progress
    if p.left:
        commit_left(d)
    _append(d, here.memory, p.messages, p.floor)
    d.latest = (*d.latest, here.memory.name) if p.messages[-1].role == "assistant" else ()


def commit_left(d: Draft) -> None:
    p = d.progress
    replies = [at for at, message in enumerate(p.messages) if message.role == "assistant"]
    for name, count in p.left:
        _append(d, d.spec.memory_named[name], p.messages[:count], 0)
        if replies and count == replies[-1] + 1:
            d.latest += (name,)
    p.left = ()


def _append(d: Draft, memory: Memory, messages: tuple[Message, ...], floor: int) -> None:
    history = d.histories.get(memory.name, EMPTY)
    if floor:
        history = above_floor(history, memory, floor)
    # Leaving room for the next message spares the next request a second cut.
    history = fit(history.appended(messages), memory, (STAND_IN,))
    d.histories = d.histories | {memory.name: history}
    if memory.summary is not None:
        summaries.start_if_due(d, memory, memory.summary)


def arrive(d: Draft, source: PhaseSpec | None, target: PhaseSpec, *, back: bool) -> None:
    """Carry the turn into the target's memory, and apply its context strategy."""
    p = d.progress
    if source is not None and source.memory != target.memory:
        others = [entry for entry in p.left if entry[0] != target.memory]
        p.left = (*others, (source.memory, len(p.messages)))
        p.floor = p.overflows = 0
    if back or target.context == "append":
        return
    if target.context == "reset":
        _clear(d, target.memory)
    else:
        summaries.start_for_reset(d, target)


def _clear(d: Draft, name: str) -> None:
    summaries.cancel(d, name)
    if name in d.histories:
        end = d.histories[name].end
        d.histories = d.histories | {name: History(start=end, shown=end)}


def shrink(d: Draft) -> bool:
    """Show less of the turn's results or of the history, if there is less to show.

    Nothing is dropped until the turn is committed, since the history may not be to blame.
    """
    p = d.progress
    whole = queries.history(d)
    history = above_floor(whole, queries.place(d).memory, p.floor)
    visible = history.visible
    if _cut_results(p, sum(map(message_tokens, visible))):
        return True
    if not (visible or history.first or history.summary):
        return False
    if visible and p.overflows < len(_SHRINK_BY):
        tokens = sum(map(message_tokens, visible)) // _SHRINK_BY[p.overflows]
        p.floor = history.shown + within(visible, tokens)
    else:
        p.floor = whole.end + 1
    p.overflows += 1
    return True


def _cut_results(p: Work, past_tokens: int) -> bool:
    """Cut the turn's longest results to a quarter, if they outweigh the history."""
    sizes = [estimate_tokens(each.content) for message in p.messages for each in message.results]
    if sum(sizes) <= past_tokens or (tokens := max(sizes) // 4) < _SHORTEST_RESULT:
        return False

    def cut(message: Message) -> Message:
        results = [replace(each, content=clip(each.content, tokens)) for each in message.results]
        return Message("user", tuple(results)) if results else message

    p.messages = tuple(map(cut, p.messages))
    return True


def suspect_history(d: Draft) -> bool:
    """Count a refusal. After several in a row, hide the history to see whether it is the cause.

    It is dropped only if the turn then succeeds.
    """
    p, history = d.progress, queries.history(d)
    d.refusals = min(d.refusals + 1, _REFUSALS_UNTIL_SUSPECT)
    if d.refusals < _REFUSALS_UNTIL_SUSPECT or p.floor > history.end:
        return False
    p.floor = history.end + 1
    return bool(history.visible or history.first or history.summary)


def set_aside(d: Draft) -> None:
    """Take what the turn brought in out of the view, but not the fact that its tools ran."""
    p = d.progress
    p.floor = 0
    if any(message.calls for message in p.messages):
        p.messages = tuple([_blanked(message) for message in p.messages])
    else:
        p.messages, p.left = (), ()


def _blanked(message: Message) -> Message:
    if message.role == "assistant":
        return message
    if opens_turn(message):
        return Message("user", (Text(SET_ASIDE),), synthetic=True)
    results: list[ToolResult] = [replace(result, content=SET_ASIDE) for result in message.results]
    return Message("user", tuple(results))
