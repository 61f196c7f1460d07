"""The arcs of a turn: what opens it, its routing, and how it ends."""

from typing import Any

from turnstep.kernel import FlowSpec, Goto, PhaseSpec, Signal, Start, UserSaid
from turnstep.kernel.spec.layout import PhaseLayout
from turnstep.specs.checker.model import guesses
from turnstep.specs.checker.model.arcs import Code, Fires, Node, Reply, Send
from turnstep.specs.checker.model.graph import END, START, Model
from turnstep.specs.checker.model.subflows import is_running, returns_at_once
from turnstep.specs.checker.model.survey import MOVING_ROLES, signal_of
from turnstep.specs.checker.model.values import WORDS


def add_starts(model: Model) -> None:
    spec, host = model.spec, model.survey.book.host
    seeded = ("seeded",)
    model.add(START, seeded)
    if seeds := model.keys.written(model.survey.host_keys):
        model.add(START, seeded, changes=seeds, guesses=guesses.seeds(host))
    for phase in (None, *spec.starts_at):
        going = model.going(None, phase or spec.initial)
        for start, wants, length in ((Start(phase), spec.greet, 0), (Start(phase, WORDS), True, 3)):
            details: dict[str, Any] = {"cue": Send(start), "guesses": guesses.start(phase)}
            model.add(seeded, going, assigns=[(model.wants, wants)], length=length, **details)
    # Only code can fail a start. No phase has then been entered, and `goto` enters the first.
    firsts = [spec.layouts[name].phase for name in (spec.initial, *spec.starts_at)]
    if any(phase.code or phase.guardrails for phase in firsts):
        for name in host.goes_to:
            model.add(seeded, model.going(None, name), rare=True)


def add_turn(model: Model, layout: PhaseLayout) -> None:
    _add_messages(model, layout)
    _add_commands(model, layout)
    _add_timers(model, layout)
    _add_routing(model, layout)
    _add_reply(model, layout.phase)
    _add_ending(model, layout)


def _add_messages(model: Model, layout: PhaseLayout) -> None:
    phase, name = layout.phase, layout.phase.name
    idle, handle, handled = ("idle", name), ("handle", name), ("handled", name)
    heard = [(model.spoke, True), (model.wants, True)]
    model.add(idle, handle, assigns=heard, cue=Send(UserSaid(WORDS)), length=2, driver="outside")
    if "handler" in phase.code:
        _add_moving_code(model, handle, handled, phase, "handler")
        model.add(handle, idle, cue=Code(name, "handler", fails=True), length=2, driver="outside")
    else:
        model.add(handle, handled)
    # Unless the message is a yes, which `calls` adds, it closes any question.
    model.add(handled, ("route", name), assigns=[(model.question, None)])

    if any("on_message" in role for role in phase.guardrails):
        # A refusal is a reply, with neither the handler nor the edges before it.
        model.add(idle, ("speak", name), rare=True)
    if any(edge.requires_user_turn for edge in layout.edges):
        # The message had been waiting, or the user turns out not to have heard the question.
        for kind in ("idle", "handled", "route", "called", "confirmed"):
            model.add((kind, name), (kind, name), assigns=[(model.spoke, False)], rare=True)


def _add_commands(model: Model, layout: PhaseLayout) -> None:
    """They are longer than a call, so that all else being equal a plan has the model move."""
    name, host = layout.phase.name, model.survey.book.host
    idle = ("idle", name)
    outside: dict[str, Any] = {"length": 3, "driver": "outside"}
    for target in host.goes_to:
        quiet = [(model.wants, False)]
        model.add(idle, model.going(name, target), assigns=quiet, cue=Send(Goto(target)), **outside)
    data = model.keys.written(model.survey.host_keys)
    for signal in model.survey.signals_in(layout):
        edges = [edge for edge in layout.edges if signal_of(edge) == signal]
        guessed, merged = guesses.signal(host, edges[0]), ("signal", name, signal)
        outside |= {"assigns": [(model.wants, True)], "cue": Send(Signal(signal))}
        model.add(idle, merged, guesses=guessed, **outside)
        if data:
            model.add(idle, merged, changes=data, guesses=guessed + guesses.seeds(host), **outside)
        for edge, is_first in model.gates.first_open(edges):
            model.add(merged, model.going(name, edge.target), is_first)


def _add_timers(model: Model, layout: PhaseLayout) -> None:
    """Any may fire whenever no turn is open. One that ends a wait only refuses something."""
    name, nudge = layout.phase.name, layout.phase.idle
    details: dict[str, Any] = {"length": 3, "driver": "outside", "assigns": [(model.wants, True)]}
    for edge in (edge for edge in layout.edges if edge.after is not None):
        ((_, is_open),) = model.gates.first_open([edge])
        going = model.going(name, edge.target)
        model.add(("idle", name), going, is_open, cue=Fires(edge.target), **details)
    if nudge is not None:
        details["assigns"] = [(model.wants, nudge.say is None)]
        model.add(("idle", name), ("speak", name), cue=Fires(), **details)


def _add_routing(model: Model, layout: PhaseLayout) -> None:
    phase, name = layout.phase, layout.phase.name
    for kind in ("route", "arrived"):
        route, undecided = (kind, name), is_running(model, layout)
        if returns_at_once(layout):
            undecided = model.space.nothing
        for edge in layout.automatic:
            fires = model.gates.fires(edge)
            model.add(route, model.going(name, edge.target), undecided & fires, length=1)
            undecided &= ~fires
        is_mute = phase.silent or (kind == "arrived" and phase.say is not None)
        model.add(route, ("speak", name), undecided, assigns=[(model.wants, False)] * is_mute)
        if model.may_run_out and (layout.automatic or layout.member.is_subflow):
            model.add(route, ("speak", name), rare=True, guesses=guesses.limit(model.spec))


def _add_reply(model: Model, phase: PhaseSpec) -> None:
    speak, review = ("speak", phase.name), ("review", phase.name)
    wants = model.wants.equals(True)
    model.add(speak, speak, ~wants, assigns=[(model.wants, True)], rare=True)
    over: dict[str, Any] = {"assigns": [(model.wants, False)], "driver": "outside"}
    for node in (speak, ("aside", phase.name)):
        model.add(node, review, ~wants, driver="outside")
        model.add(node, review, wants, cue=Reply("text"), length=2, **over)
        model.add(node, ("idle", phase.name), wants, cue=Reply("outage"), length=5, **over)
        model.add(node, ("idle", phase.name), rare=True)


def _add_ending(model: Model, layout: PhaseLayout) -> None:
    phase, name = layout.phase, layout.phase.name
    at: Node = ("review", name)
    for role in (role for role in MOVING_ROLES[1:] if role in phase.code):
        _add_moving_code(model, at, at := ("after", name, role), phase, role)
    finish = ("finish", name)
    model.add(at, ("reviewed", name))
    model.add(("reviewed", name), finish)
    if at[0] == "after" and _awaits_delivery(model.spec):
        # If fixed words are cut short on their way, the hooks still run. A retry then asks the
        # model without a look at the edges.
        model.add(("reviewed", name), ("speak", name), rare=True, guesses=guesses.resumes(phase))
    for owner in model.spec.phases:
        for action in (each for each in owner.actions if each.at == "turn_end"):
            owed = model.flag("owed", owner.name, action.name)
            paid: dict[str, Any] = {"needs": owed.equals(True), "assigns": [(owed, False)]}
            model.add_code(finish, finish, owner, action.name, action.sets, **paid)
    model.add(finish, ("idle", name), rare=phase.final)
    if phase.final and not layout.member.is_subflow:
        model.add(finish, END)


def _awaits_delivery(spec: FlowSpec) -> bool:
    """Whether a turn ever waits for its words to arrive: for a question, or a turn-end action."""
    actions = [action for phase in spec.phases for action in phase.actions]
    return any(tool.confirm for tool in spec.tools) or any(a.at == "turn_end" for a in actions)


def _add_moving_code(model: Model, source: Node, target: Node, phase: PhaseSpec, role: str) -> None:
    model.add_code(source, target, phase, role, phase.sets)
    for wish in model.survey.handler_targets(phase):
        model.add_code(source, model.going(phase.name, wish), phase, role, phase.sets, wish)
