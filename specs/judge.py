"""Judging a real conversation by a flow's rules, one step at a time."""

from collections.abc import Hashable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from turnstep.adapters.authoring.tools.coercion import decimals_of
from turnstep.adapters.errors import FlowError
from turnstep.effects import (
    ConfirmationClosed,
    Data,
    Entered,
    Json,
    Mishap,
    ProposedCall,
    RunTool,
    ToolOutput,
    TurnFailed,
)
from turnstep.kernel import (
    ActionSpec,
    Condition,
    Done,
    Failed,
    FlowSpec,
    Signal,
    State,
    Step,
    ToolSpec,
    initial_state,
    pending,
    queries,
    step,
)
from turnstep.kernel.spec.conditions import holds, keys_read
from turnstep.kernel.state import Checkpoint
from turnstep.kernel.turn.data import patched
from turnstep.specs.edits import with_phase, with_tool
from turnstep.specs.rulebook import Rulebook
from turnstep.specs.rules import ALL_ARGUMENTS, Fact, Predicate, Watch

_UNUSED = "\0"
"""A name that no flow has."""

_Call = RunTool | ProposedCall

Marks = frozenset[Hashable]
"""The values of a rule's `per` for which its bit is set. A rule with no `per` has just None."""


class Judge:
    """Follows one conversation from its start."""

    def __init__(self, spec: FlowSpec, book: Rulebook) -> None:
        self.state = initial_state(spec)
        self.trace: list[Step] = []
        self._book = book
        self._marks: dict[int, Marks] = {}

    def see(self, taken: Step) -> list[Watch | Predicate]:
        """The rules that this accepted step breaks."""
        broken: list[Watch | Predicate] = []
        for at, watch in enumerate(self._book.watches):
            self._marks[at], breaks = follow(watch, self._marks.get(at, Marks()), self.state, taken)
            broken += [watch] * breaks
        self.state = taken.state
        self.trace.append(taken)
        return broken + [each for each in self._book.predicates if not is_true(each, self.trace)]


def follow(watch: Watch, marks: Marks, before: State, taken: Step) -> tuple[Marks, bool]:
    """What a rule remembers after a step, and whether that step broke it."""
    if watch.trigger.kind == "changed":
        return marks, _is_changed(watch.trigger.name, before, taken)
    broken = False
    for fact, call in facts_of(before, taken):
        mark = _mark(watch.per, call.arguments if call else {})
        if fact == watch.trigger:
            met = watch.needs is None or _is_met(watch.needs, fact, call, before, taken)
            broken |= (mark in marks) != watch.allowed_while or not met
        if watch.after(mark in marks, fact) or _is_overtaken(watch, fact, call, taken.state):
            marks |= {mark}
        else:
            marks -= {mark}
    return marks, broken


def until_broken(watch: Watch, spec: FlowSpec, trace: Sequence[Step]) -> int | None:
    """How many steps of this conversation it takes to break the rule, if they do."""
    state, marks = initial_state(spec), Marks()
    for length, taken in enumerate(trace, 1):
        marks, broken = follow(watch, marks, state, taken)
        if broken:
            return length
        state = taken.state
    return None


def is_true(predicate: Predicate, trace: Sequence[Step]) -> bool:
    try:
        return bool(predicate.test(trace))
    except Exception as error:
        raise FlowError(
            f"The test of the rule {predicate.statement!r} raised {type(error).__name__}: {error}. "
            "Make it answer for every state, also before any phase or data is there."
        ) from error


def facts_of(before: State, taken: Step) -> Iterator[tuple[Fact, _Call | None]]:
    """What one step did with phases and tools, in order, each with its call."""
    event = taken.event
    for task in pending(before) if isinstance(event, Done | Failed) else ():
        if type(task) is RunTool and task.id == getattr(event, "id", None):
            if not isinstance(event, Failed):
                yield Fact("succeeded", task.name), task
            elif isinstance(event.error, str) or event.error.kind not in ("timeout", "unknown"):
                yield Fact("failed", task.name), task
    for effect in taken.effects:
        if type(effect) is Entered:
            yield Fact("entered", effect.phase), None
        elif type(effect) is ConfirmationClosed and effect.confirmed and before.question:
            yield from ((Fact("confirmed", c.name), c) for c in before.question.confirmation.calls)
        # After a crash an idempotent tool is asked for again, but it is still the same call.
        elif type(effect) is RunTool and effect not in before.awaited:
            yield Fact("started", effect.name), effect


def entries(taken: Step) -> tuple[Entered, ...]:
    return tuple([effect for effect in taken.effects if type(effect) is Entered])


def with_decimals(tool: ToolSpec) -> ToolSpec:
    """Only a tool with a policy lists its decimal parameters, but a rule may read any tool's."""
    if tool.has_policy or tool.decimals:
        return tool
    return replace(tool, decimals=decimals_of(tool.schema.parameters))


def _is_met(needs: Condition, fact: Fact, call: _Call | None, before: State, taken: Step) -> bool:
    """If the step may have changed the data since, it is taken again on a spec that does not."""
    state, spec = taken.state, before.spec
    if call is None:
        # A waiting signal may have merged its data, or a sub-flow have ended and lost its own.
        if before.queue or isinstance(taken.event, Signal) or spec.subflow_named:
            actions = (*spec.layouts[fact.name].phase.actions, ActionSpec(_UNUSED))
            pausing = with_phase(spec, fact.name, actions=actions)
            state = step(replace(before, spec=pausing), taken.event)[0]
        return holds(needs, queries.scope(state, fact.name))
    tool = queries.layout(state).offers[call.name].tool
    assert tool is not None
    if not set(tool.consumes).isdisjoint(keys_read(needs)):
        sparing = with_tool(spec, tool.name, consumes=(_UNUSED,))  # so that it waits as before
        state = step(replace(before, spec=sparing), taken.event)[0]
    return holds(needs, queries.scope_of(state, tool), with_decimals(tool).typed(call.arguments))


def _is_overtaken(watch: Watch, fact: Fact, call: _Call | None, state: State) -> bool:
    """Within one reply, a success counts after the calls before it, even if it came sooner."""
    if fact != watch.cleared_by or fact.kind != "started" or not isinstance(call, RunTool):
        return False
    later = state.progress.calls[queries.call_position(state, call.id) + 1 :]
    return any(each.output and Fact("succeeded", each.name) in watch.set_by for each in later)


def _mark(per: str | None, arguments: Data) -> Hashable:
    if per is None:
        return None
    value = arguments if per == ALL_ARGUMENTS else arguments.get(per)
    return msgspec.json.encode(value, order="sorted")


def _is_changed(key: str, before: State, taken: Step) -> bool:
    """To undo a transition that has failed is no change."""
    has_failed = any(isinstance(effect, TurnFailed) for effect in taken.effects)
    old = _holdings((has_failed and before.progress.checkpoint) or before, key)
    new = _holdings(taken.state, key)
    is_hidden = new.get("") is not None and len(new) > 1
    return new != old if old else is_hidden or _is_overwritten(key, before, taken)


def _is_overwritten(key: str, before: State, taken: Step) -> bool:
    """Whether this one step applies the writes of two calls, which set the key and change it."""
    calls, event = before.progress.calls, taken.event
    if not calls or any(isinstance(effect, Mishap) for effect in taken.effects):
        return False  # Some call's writes may have been refused.
    turn = taken.state.progress
    applied = turn.calls_written if turn.calls and turn.calls[0].id == calls[0].id else len(calls)
    value = None
    for call in calls[before.progress.calls_written : applied]:
        output = event.result if isinstance(event, Done) and event.id == call.task else call.output
        if isinstance(output, ToolOutput):
            new = patched({key: value}, output.state).get(key)
            if value is not None and new != value:
                return True
            value = new
    return False


def _holdings(state: State | Checkpoint, key: str) -> dict[str, Json]:
    """The key in the flow's data and in each bag of local data, or nothing if it is set in none."""
    held = {name: bag[key] for name, bag in [("", state.data), *state.locals.items()] if key in bag}
    return held if any(value is not None for value in held.values()) else {}
