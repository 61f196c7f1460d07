"""A conversation as the events that it accepted, and replaying them.

As a file, a journal is JSON Lines: a `Header`, then an `Entry` for each event.
"""

from collections.abc import Iterable, Iterator, Sequence
from zlib import crc32

import msgspec
from msgspec.structs import replace
from returns.result import Failure, Result, Success

from turnstep.effects import (
    Amended,
    AskApproval,
    CallModel,
    Entered,
    Message,
    Opaque,
    PromptReady,
    Recorded,
    Rejected,
    Request,
    RunAction,
    RunHandler,
    RunTool,
    Say,
    Summarize,
    Text,
    ToolCall,
    Value,
)
from turnstep.kernel.draft import Effect
from turnstep.kernel.events import Event
from turnstep.kernel.reducer import step
from turnstep.kernel.spec import FlowSpec
from turnstep.kernel.state import State, initial_state


class Header(Value, frozen=True):
    """`turnstep` is the format's version, and `spec` the one that the conversation began under."""

    turnstep: int
    conversation: str
    spec: FlowSpec


class Entry(Value, frozen=True):
    """An accepted event, with the `digests` of its effects if the host kept them."""

    seq: int
    event: Event
    path: int | None = None
    content: int | None = None


class Step(Value, frozen=True):
    """One replayed event, with the state and the effects that it led to."""

    event: Event
    state: State
    effects: tuple[Effect, ...]


class ReplayFault(Value, frozen=True):
    """The first event at which a replay does not go as the conversation did."""

    seq: int
    reason: str


def steps(spec: FlowSpec, journal: Iterable[Entry | Event]) -> Iterator[Step | ReplayFault]:
    """Replay lazily, holding one state at a time. A fault is the last thing yielded."""
    state = initial_state(spec)
    for item in journal:
        seq = state.seq + 1
        entry = item if isinstance(item, Entry) else Entry(seq, item)
        state, effects = step(state, entry.event)
        if reason := _difference(entry, seq, effects):
            yield ReplayFault(seq, reason)
            return
        yield Step(entry.event, state, effects)


def replay(spec: FlowSpec, journal: Iterable[Entry | Event]) -> Result[State, ReplayFault]:
    """The state that a journal leads to. It runs none of the flow's code."""
    state = initial_state(spec)
    for item in steps(spec, journal):
        if isinstance(item, ReplayFault):
            return Failure(item)
        state = item.state
    return Success(state)


def digests(effects: Sequence[Effect]) -> tuple[int, int]:
    """Checksums of the path that a step took, and of the words that it sent.

    A request counts by its prompt, its tools, its length and its two ends, so the cost does not
    grow with the history. The messages between were at an end when they were new.
    """
    path: list[str] = []
    content: list[str] = []
    for effect in effects:
        path.append(type(effect).__name__)
        if type(effect) is CallModel or type(effect) is Summarize:
            _add_request(effect.request, content)
        elif type(effect) is Say:
            content.append(effect.text)
        elif type(effect) is Entered:
            path.append(effect.phase)
        elif type(effect) is RunTool or type(effect) is AskApproval:
            path.append(effect.name)
            content.append(msgspec.json.encode(effect.arguments).decode())
        elif type(effect) is RunAction:
            path.append(effect.name)
        elif type(effect) is RunHandler:
            path.append(effect.role)
        elif type(effect) is PromptReady:
            content.append(effect.prompt.text)
    return _checksum(path), _checksum(content)


def transcribe(transcript: list[Message], effects: Iterable[Effect]) -> None:
    """Bring a list of all that was said up to date with a step's effects."""
    for effect in effects:
        if type(effect) is Recorded:
            transcript.append(effect.message)
        elif type(effect) is Amended:
            _amend(transcript, effect.heard)


def _amend(transcript: list[Message], heard: str) -> None:
    at = next(at for at in reversed(range(len(transcript))) if transcript[at].role == "assistant")
    parts = ((Text(heard),) if heard.strip() else ()) + transcript[at].calls
    transcript[at : at + 1] = [replace(transcript[at], parts=parts)] if parts else []


def _difference(entry: Entry, seq: int, effects: tuple[Effect, ...]) -> str | None:
    if entry.seq != seq:
        return f"Event {seq} should come next, but this is event {entry.seq}."
    if type(effects[0]) is Rejected:
        return f"The event is rejected: {effects[0].reason}"
    if entry.path is None and entry.content is None:
        return None
    path, content = digests(effects)
    if entry.path is not None and entry.path != path:
        return "The event leads to other phases, tools or effects than it did."
    if entry.content is not None and entry.content != content:
        return "The event leads to another prompt, other messages or other words than it did."
    return None


def _add_request(request: Request, content: list[str]) -> None:
    messages = request.messages
    content += (request.system, str(len(messages)))
    if request.tools:
        content.append(msgspec.json.encode(request.tools).decode())
    for part in messages[0].parts + messages[-1].parts:
        if type(part) is Text:
            content.append(part.text)
        elif not isinstance(part, Text | ToolCall | Opaque):
            content.append(part.content)


def _checksum(texts: list[str]) -> int:
    return crc32("\0".join(texts).encode(errors="replace"))
