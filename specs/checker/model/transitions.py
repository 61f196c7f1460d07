"""The arcs of a transition: hooks, the handler, the entry itself, and then actions."""

from turnstep.kernel import PhaseSpec
from turnstep.specs.checker.model import guesses, subflows
from turnstep.specs.checker.model.arcs import Code, Node
from turnstep.specs.checker.model.graph import Model
from turnstep.specs.rules import Fact


def add_transition(model: Model, source: str | None, target: str) -> None:
    layouts, going = model.spec.layouts, ("going", source, target)
    old, new = None if source is None else layouts[source].phase, layouts[target].phase
    hooks = [(old, "on_exit")] if old and "on_exit" in old.code else []
    hooks += [(new, role) for role in ("on_enter", "handler") if role in new.code]
    if old is not None and hooks:
        # Whichever hook fails, all that they wrote is undone. So it may as well be the first.
        cue = Code(hooks[0][0].name, hooks[0][1], fails=True)
        model.add(going, ("idle", old.name), cue=cue, length=4, driver="outside")
    if old is not None and _may_be_handoff(model, old, new) and layouts[old.name].automatic:
        # Past the limit on handoffs the turn fails, and a retry asks the model without a look at
        # the edges. `limits` is for the same with the limit on transitions.
        model.add(going, ("speak", old.name), rare=True, guesses=guesses.handoffs(model.spec))
    at: Node = going
    if old is not None and "on_exit" in old.code:
        model.add_code(at, at := ("left", source, target), old, "on_exit", old.sets)
    exits = old if old and any(action.at == "exit" for action in old.actions) else None
    stack = model.digressions[model.survey.subflow_of(target)]
    assigns = [*stack.after_move(old, new), *subflows.after_move(model, source, target)]
    model.add(at, _entering(model, new, exits), assigns=assigns)


def _may_be_handoff(model: Model, old: PhaseSpec, new: PhaseSpec) -> bool:
    """With sub-flows there is no need to ask, since any edge may then be passed over."""
    return old.member != new.member and not model.spec.subflow_named


def _entering(model: Model, phase: PhaseSpec, exits: PhaseSpec | None) -> Node:
    """The node at which the phase's hooks start. The exit actions of `exits` follow them."""
    name, which = phase.name, (phase.name, exits and exits.name)
    entering = ("entering", *which)
    if entering in model.arcs_into:
        return entering
    model.arcs_into[entering] = []
    at: Node = entering
    if "on_enter" in phase.code:
        model.add_code(at, at := ("handling", *which), phase, "on_enter", phase.sets)
    actions = [(exits, each) for each in exits.actions if each.at == "exit"] if exits else []
    actions += [(phase, each) for each in phase.actions if each.at == "enter"]
    owed = [model.flag("owed", name, each.name) for each in phase.actions if each.at == "turn_end"]
    entered: subflows.Assignments = [(model.spoke, False), *((flag, True) for flag in owed)]
    entered += [(model.wants, True)] * phase.final
    handles = "handler" in phase.code
    for wish in (None, *(model.survey.handler_targets(phase) if handles else ())):
        settling = ("settling", *which, wish) if handles else at
        if handles:
            model.add_code(at, settling, phase, "handler", phase.sets, wish)
        nodes = [("acting", *which, wish, number) for number in range(len(actions))]
        nodes += [("arrived", name) if wish is None else model.going(name, wish)]
        stacked = subflows.add_entry(model, settling, model.spec.layouts[name])
        assigns, fact = entered + stacked, Fact("entered", name)
        model.add(settling, nodes[0], assigns=[*assigns, (model.question, None)], fact=fact)
        if model.position:  # A form's question outlasts the way back from a sub-flow.
            forms = [each for each in model.question.values if each in model.spec.form_named]
            is_asked = model.space.any_of(map(model.question.equals, forms))
            model.add(settling, nodes[0], is_asked, assigns=assigns, fact=fact, rare=True)
        for number, (owner, action) in enumerate(actions):
            model.add_code(nodes[number], nodes[number + 1], owner, action.name, action.sets)
    return entering
