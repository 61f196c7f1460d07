"""Fixes that work. Each likely one is applied to the spec and checked before it is offered."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace as changed
from itertools import islice, pairwise
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple, replace

from turnstep.effects import ToolOutput
from turnstep.kernel import Condition, Done, Edge, FlowSpec, Has, ToolSpec
from turnstep.kernel.spec import validation
from turnstep.kernel.spec.conditions import Both, Either, Not
from turnstep.kernel.spec.layout import short_name
from turnstep.specs.checker import shape
from turnstep.specs.checker.model import guesses
from turnstep.specs.checker.report import Finding
from turnstep.specs.edits import with_tool
from turnstep.specs.judge import entries, facts_of, with_decimals
from turnstep.specs.rulebook import Rulebook
from turnstep.specs.rules import Watch

_MOST_TRIES = 10

Edit = tuple[str, FlowSpec]
"""What to do, in words, and the spec that it leaves."""


class Fix(NamedTuple):
    words: str
    spec: FlowSpec
    book: Rulebook


def first_that_works(
    finding: Finding, spec: FlowSpec, book: Rulebook, works: Callable[[Fix], bool]
) -> str:
    for fix in islice(_fixes(finding, spec, book), _MOST_TRIES):
        if not validation.faults(fix.spec) and works(fix):
            return fix.words
    return ""


def _fixes(finding: Finding, spec: FlowSpec, book: Rulebook) -> Iterator[Fix]:
    """A declaration that the finding had to guess at comes first, as it changes no behaviour."""
    watch = next((each for each in book.watches if each.statement == finding.rule), None)
    if watch is None:
        yield from _of_shape(finding, spec, book)
        return
    whole = "team" if sum(not member.is_subflow for member in spec.members) > 1 else "flow"
    own_data = f"the {whole} local_keys=[], or list there the keys that code writes to ctx.local."
    if set(guesses.local(spec)) & set(finding.guesses):
        yield Fix(f"Give {own_data}", replace(spec, local_keys=()), book)
    for words, edited in (*_of_writers(finding, spec), *_of_rule(watch, finding, spec)):
        yield Fix(words, edited, book)
        if spec.local_keys is None:
            yield Fix(f"{words} Also give {own_data}", replace(edited, local_keys=()), book)


def _of_shape(finding: Finding, spec: FlowSpec, book: Rulebook) -> Iterator[Fix]:
    if finding.rule == shape.REACHABLE and finding.about:
        goes_to = [*book.host.goes_to, finding.about[0]]
        words = f"If your application goes there, put host(goes_to={goes_to!r}) among the rules."
        yield Fix(words, spec, changed(book, host=changed(book.host, goes_to=tuple(goes_to))))
    elif finding.rule in (shape.NO_LOOP, shape.NEEDS_USER):
        way = finding.about[-2:]
        if edges := _edges(spec, *way):
            waiting = [replace(edge, requires_user_turn=True) for edge in edges]
            words = f"Give the edge {_between(*way)} requires_user_turn=True."
            yield Fix(words, _with_edges(spec, edges, waiting), book)
    elif finding.rule in (shape.CAN_END, shape.NEVER_STUCK) and finding.trace:
        stuck = finding.trace[-1].state.phase or ""
        for final in (phase.name for phase in spec.phases if phase.final):
            for words, edited in _adding(spec, Edge(stuck, final, on="give_up"), "on='give_up'"):
                yield Fix(words, edited, book)


def _of_writers(finding: Finding, spec: FlowSpec) -> Iterator[Edit]:
    undeclared = {tool.name for tool in spec.tools if tool.sets is None}
    for name, output in _outputs(finding):
        if name in undeclared and output.state is not None:
            keys = ", ".join([*output.state.set, *output.state.unset])
            yield f"Give {name} a sets= that leaves out {keys}.", with_tool(spec, name, sets=())


def _of_rule(watch: Watch, finding: Finding, spec: FlowSpec) -> Iterator[Edit]:
    kind, name = watch.trigger
    moves = [(m.source, m.phase) for taken in finding.trace for m in entries(taken) if m.source]
    if kind == "changed":
        for setter, _ in _outputs(finding)[-1:]:
            yield _also(spec, setter, "when", ~Has(name))
    elif kind == "started":
        # Once the tool has a policy, its spec will list its decimal parameters.
        tool = with_decimals(_tool(spec, name))
        yield from _of_tool(watch, with_tool(spec, name, decimals=tool.decimals))
    elif watch.needs is not None and moves:
        if isinstance(watch.needs, Has) and isinstance(key := watch.needs.key, str):
            for mover in [tool for tool, output in _outputs(finding)[-1:] if output.go == name]:
                keys = [*_tool(spec, mover).ensures, key]
                words = f"If {mover} always sets {key}, promise that with ensures={keys!r}."
                yield words, with_tool(spec, mover, ensures=tuple(keys))
        yield from _guarding(spec, *moves[-1], watch.needs)
    for move in reversed(moves[-2:]):
        if edges := _edges(spec, *move):
            yield f"Remove the edge {_between(*move)}.", _with_edges(spec, edges, [])


def _of_tool(watch: Watch, spec: FlowSpec) -> Iterator[Edit]:
    name = watch.trigger.name
    if watch.needs is not None:
        yield _also(spec, name, "allow", watch.needs)
    elif watch.trigger in watch.set_by and watch.per:
        yield f"Give {name} once_per={watch.per!r}.", with_tool(spec, name, once_per=(watch.per,))
    elif watch.trigger in watch.set_by:
        yield f"Give {name} once=True.", with_tool(spec, name, once=True)
    elif watch.set_by[0].kind == "confirmed":
        words = f"Give {name} a confirm= that reads its arguments back."
        yield words, with_tool(spec, name, confirm=True)
    for key in _marks(watch, spec):
        words, edited = _also(spec, name, "when", Has(key))
        if watch.cleared_by is None:
            yield words, edited
        else:
            words += f" Also add {key!r} to its consumes=, so that each run uses it up."
            yield words, with_tool(edited, name, consumes=(*_tool(spec, name).consumes, key))


def _outputs(finding: Finding) -> list[tuple[str, ToolOutput]]:
    """Each tool that returned in the finding's conversation, and what it returned."""
    return [
        (fact.name, taken.event.result)
        for before, taken in pairwise(finding.trace)
        if isinstance(taken.event, Done) and isinstance(taken.event.result, ToolOutput)
        for fact, _ in facts_of(before.state, taken)
        if fact.kind == "succeeded"
    ]


def _marks(watch: Watch, spec: FlowSpec) -> list[str]:
    """The keys by which what a rule waits for may show in the data."""
    tools = [tool for tool in spec.tools if ("succeeded", tool.name) in watch.set_by]
    tools += [
        t for phase in spec.phases if ("entered", phase.name) in watch.set_by for t in phase.tools
    ]
    return list(dict.fromkeys(key for tool in tools for key in tool.sets or ()))


def _also(spec: FlowSpec, name: str, option: str, condition: Condition) -> Edit:
    """Have a tool's `when` or `allow` demand this too."""
    old = getattr(_tool(spec, name), option)
    code = _as_code(condition)
    words = (
        f"Give {name} {option}={code}."
        if old is None
        else f"Add {code} to the {option}= of {name}, with &."
    )
    return words, with_tool(spec, name, **{option: _joined(old, condition)})


def _guarding(spec: FlowSpec, source: str, target: str, when: Condition) -> Iterator[Edit]:
    """Have each edge between two phases demand this too, or else add one that does."""
    code = _as_code(when)
    if not (edges := _edges(spec, source, target)):
        guard = Edge(source, target, when=when, tool_only=True)
        yield from _adding(spec, guard, f"when={code}, tool_only=True")
        return
    guarded = [_guarded(edge, when) for edge in edges]
    which = f"{'each' if edges[1:] else 'the'} edge {_between(source, target)}"
    if all(edge.when is None for edge in edges):
        words = f"Give {which} when={code}"
    else:
        words = f"Add {code} to the when= of {which}, with &"
    if any(new.tool_only != old.tool_only for new, old in zip(guarded, edges, strict=True)):
        words += ", and tool_only=True" + " to those that had no when=" * bool(edges[1:])
    yield f"{words}.", _with_edges(spec, edges, guarded)


def _adding(spec: FlowSpec, edge: Edge, options: str) -> Iterator[Edit]:
    """An author can join only two phases of one flow, and names them as that flow does."""
    source, target = (spec.layouts[name].phase for name in (edge.source, edge.target))
    if source.member == target.member:
        where = f" to the flow {source.member!r}" if source.member else ""
        words = f"Add Edge({short_name(source)!r}, {short_name(target)!r}, {options}){where}."
        yield words, _with_edges(spec, [], [edge])


def _guarded(edge: Edge, when: Condition) -> Edge:
    tool_only = not (edge.is_automatic or edge.is_for_host)
    return replace(edge, when=_joined(edge.when, when), tool_only=tool_only)


def _joined(old: Condition | None, new: Condition) -> Condition:
    return new if old is None else old & new


def _tool(spec: FlowSpec, name: str) -> ToolSpec:
    return next(tool for tool in spec.tools if tool.name == name)


def _edges(spec: FlowSpec, source: str, target: str) -> list[Edge]:
    return [edge for edge in spec.layouts[source].edges if edge.target == target]


def _with_edges(spec: FlowSpec, old: Sequence[Edge], new: Sequence[Edge]) -> FlowSpec:
    """The spec with the new edges in the place of the old, since the order of edges matters."""
    at = spec.edges.index(old[0]) if old else len(spec.edges)
    rest = [edge for edge in spec.edges[at:] if edge not in old]
    return replace(spec, edges=(*spec.edges[:at], *new, *rest))


def _between(source: str, target: str) -> str:
    return f"from {source!r} to {target!r}"


def _as_code(part: object) -> str:
    match part:
        case Both(left, right):
            return f"({_as_code(left)} & {_as_code(right)})"
        case Either(left, right):
            return f"({_as_code(left)} | {_as_code(right)})"
        case Not(inner):
            return f"~{_as_code(inner)}"
        case Struct():
            return f"{type(part).__name__}({', '.join(map(_as_code, astuple(part)))})"
    return repr(list(part) if isinstance(part, tuple) else part)
