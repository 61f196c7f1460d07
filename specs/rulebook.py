"""A flow's rules, checked against its names."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from turnstep.adapters.errors import FlowError
from turnstep.kernel import FlowSpec
from turnstep.kernel.spec.conditions import Arg, comparisons, keys_read
from turnstep.kernel.spec.hints import suggestion
from turnstep.specs.rules import ALL_ARGUMENTS, Host, Predicate, Rule, Watch


@dataclass(frozen=True)
class Rulebook:
    watches: tuple[Watch, ...]
    predicates: tuple[Predicate, ...]
    host: Host

    @classmethod
    def of(cls, spec: FlowSpec, rules: Iterable[Rule]) -> "Rulebook":
        """Raises `FlowError`, since a rule about a misspelt name could never be broken."""
        if isinstance(rules, str) or not isinstance(rules, Iterable):
            raise FlowError("The rules must be a list. Write [only_after(...), ...].")
        given = list(rules)
        if faults := list(dict.fromkeys(_faults(spec, given))):
            raise FlowError(faults, spec.name)
        return cls(
            tuple({r.statement: r for r in given if isinstance(r, Watch)}.values()),
            tuple(rule for rule in given if isinstance(rule, Predicate)),
            _host_among(given),
        )

    @property
    def statements(self) -> list[str]:
        return [rule.statement for rule in self.watches] + [x.statement for x in self.predicates]

    def doubts(self, spec: FlowSpec) -> list[str]:
        """The keys that may be misspelt in `on_entering` rules, which take any key."""
        entering = [rule for rule in self.watches if rule.trigger.kind == "entered"]
        return [fault for rule in entering for fault in _key_faults(rule, spec, self.host)]


def _host_among(rules: Sequence[object]) -> Host:
    return next((rule for rule in rules if isinstance(rule, Host)), Host())


def _faults(spec: FlowSpec, rules: Sequence[object]) -> Iterator[str]:
    tools = [tool.name for tool in spec.tools]
    signals = [name for edge in spec.edges for name in (edge.on, edge.signal) if name is not None]
    for rule in rules:
        if isinstance(rule, Watch):
            owner = f"The rule {rule.statement!r}"
            for kind, name in rule.facts:
                if kind == "entered":
                    yield from _unknown(owner, "phase", [name], spec.layouts)
                elif kind == "changed":
                    continue
                elif name not in tools and (target := _target_of_implied_tool(spec, name)):
                    yield (
                        f"{owner} names {name!r}, which runs no code and only moves the "
                        "conversation. Name the phase that it leads to, as in "
                        f"only_after(tool=..., phase={target!r}) or comes_before(..., {target!r})."
                    )
                else:
                    yield from _unknown(owner, "tool", [name], tools)
            if rule.trigger.kind != "entered":  # For those, see `Rulebook.doubts`.
                yield from _key_faults(rule, spec, _host_among(rules))
            yield from _argument_faults(owner, rule, spec)
        elif isinstance(rule, Host):
            yield from _unknown("host()", "signal", rule.signals or (), signals)
            yield from _unknown("host()", "phase", rule.goes_to, spec.layouts)
        elif isinstance(rule, Predicate):
            if any(isinstance(t.key, Arg) for each in rule.reads for t in comparisons(each)):
                yield f"The rule {rule.statement!r} has an Arg in reads=. List only keys there."
        else:
            yield f"{rule!r} is no rule. For a function, write every_state('in words', function)."
    if sum(isinstance(rule, Host) for rule in rules) > 1:
        yield "The rules have host() more than once. Join them into one."


def _key_faults(rule: Watch, spec: FlowSpec, host: Host) -> Iterator[str]:
    """A key that nothing writes never changes, so a rule about a misspelt one might just hold."""
    kind, name = rule.trigger
    keys = [name] if kind == "changed" else list(keys_read(rule.needs))
    if not keys:
        return
    actions = [action for phase in spec.phases for action in phase.actions]
    writers: list[Any] = [*spec.tools, *(phase for phase in spec.phases if phase.code), *actions]
    # Unless it is declared, the application may seed a key, which breaks a rule that reads it.
    if any(each.sets is None for each in writers) or (kind != "changed" and host.sets is None):
        return
    conditions = [edge.when for edge in spec.edges]
    conditions += [each for tool in spec.tools for each in (tool.when, tool.allow)]
    known = [key for writer in (*writers, host) for key in writer.sets or ()]
    known += [key for condition in conditions for key in keys_read(condition)]
    known += [*spec.subflow_named, *(key for tool in spec.tools for key in tool.consumes)]
    for fault in _unknown(f"The rule {rule.statement!r}", "key", keys, known):
        yield f"{fault} If only your application sets it, list it in host(sets=[...])."


def _argument_faults(owner: str, rule: Watch, spec: FlowSpec) -> Iterator[str]:
    names = [test.key.name for test in comparisons(rule.needs) if isinstance(test.key, Arg)]
    if rule.trigger.kind == "entered" and names:
        yield f"{owner} reads an Arg, and a phase has no arguments. Use only_if for a tool."
    names += [rule.per] if rule.per not in (None, ALL_ARGUMENTS) else []
    for tool in spec.tools if rule.trigger.kind == "started" else ():
        for name in (
            n for n in names if tool.name == rule.trigger.name and n not in tool.parameters
        ):
            hint = suggestion(str(name), tool.parameters, "parameters")
            yield f"{owner} names {name!r}, which is not a parameter of {tool.name}. {hint}"


def _target_of_implied_tool(spec: FlowSpec, name: str) -> str:
    for layout in spec.layouts.values():
        for offer in layout.offers.values():
            if offer.schema.name == name:
                subflow = spec.subflow_named.get(name)
                return (
                    offer.edges[0].target
                    if offer.edges
                    else subflow.entry
                    if subflow
                    else offer.target
                )
    return ""


def _unknown(owner: str, what: str, names: Iterable[str], known: Collection[str]) -> Iterator[str]:
    for name in names:
        if not isinstance(name, str):
            yield f"{owner} has {name!r} for a {what}. Give its name, as a string."
        elif name not in known:
            near = get_close_matches(name, known, 1)
            listing = f"Its {what}s are: {', '.join(dict.fromkeys(known)) or 'none'}."
            hint = f"Did you mean {near[0]!r}?" if near else listing
            yield f"{owner} names the {what} {name!r}, which the flow does not have. {hint}"
