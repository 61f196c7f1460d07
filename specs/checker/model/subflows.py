"""The arcs by which sub-flows begin, end and resume, at any depth.

The model does not know the order of the stack. It knows where each sub-flow is, and from which
phase the first of them was entered. Rare arcs let the stack change wherever the kernel's may, and
let the conversation then move to any of those phases, or to the entry of a sub-flow that may have
been begun. Proofs need no others.

Spare arcs are the few exact cases, for plans: the model begins a sub-flow, and it ends or is
cancelled.
"""

from typing import Any

from turnstep.kernel import ToolSpec
from turnstep.kernel.spec.layout import PhaseLayout, bag_of
from turnstep.specs.checker.model.arcs import Call, Finishes, Node
from turnstep.specs.checker.model.graph import Model
from turnstep.specs.checker.model.keys import Slot
from turnstep.specs.checker.model.sets import States, Variable
from turnstep.specs.checker.model.values import ABSENT

Assignments = list[tuple[Variable, object]]

_ROUTING = ("route", "arrived", "speak", "reviewed")
"""The nodes at which the kernel compares the phase with the stack."""

_BETWEEN_CALLS = ("calling", "called")
"""The nodes at which the model may give the stack a command. A yes makes no such call."""


def is_running(model: Model, layout: PhaseLayout) -> States:
    """Once its sub-flow has ended, neither a call nor a condition moves on from a phase."""
    if not layout.member.is_subflow:
        return model.space.everything
    return ~model.position[layout.member.name].equals(None)


def returns_at_once(layout: PhaseLayout) -> bool:
    """Whether it is the final phase of a sub-flow, and has neither a prompt nor fixed words."""
    phase = layout.phase
    return layout.member.is_subflow and phase.final and phase.say is None and not phase.blocks


def after_move(model: Model, source: str | None, target: str) -> Assignments:
    if source is None or not model.position:
        return []
    was_in, is_in = model.survey.subflow_of(source), model.survey.subflow_of(target)
    if is_in:
        return [] if was_in else [(model.home, source)]
    return [(each, None) for each in (model.home, *model.position.values())] if was_in else []


def add_entry(model: Model, settling: Node, layout: PhaseLayout) -> Assignments:
    """What an entry assigns. One that is itself what opens a sub-flow also empties its data."""
    assigns: Assignments = [(model.flag("was offered", s), True) for s in _offered(model, layout)]
    if layout.member.is_subflow:
        # A waiting sub-flow may be cancelled or dropped. Nothing shows that until another phase is
        # entered, so it may as well happen at an entry.
        for subflow, position in model.position.items():
            if subflow != layout.member.name:
                model.add(settling, settling, assigns=[(position, None)], rare=True)
        _add_emptying(model, settling, layout.member.name)
        _add_forgetting(model, settling, layout, layout.member.name)
        assigns.append((model.position[layout.member.name], layout.phase.name))
    return assigns


def after_success(model: Model, layout: PhaseLayout, tool: ToolSpec, over: Node) -> Node:
    """The node at which a tool has succeeded, and what it returned may change the stack."""
    name, offered = layout.phase.name, _offered(model, layout)
    if not (offered or layout.member.is_subflow):
        return over
    keys = model.survey.writable(tool.sets)
    handed = [model.keys.written(keys, bag_of(subflow)) for subflow in offered]
    node = ("succeeded", name, over[0], *handed)
    if node in model.arcs_into:
        return node
    model.arcs_into[node] = []
    model.add(node, over)
    for subflow, variables in zip(offered, handed, strict=True):
        _add_forgetting(model, node, layout, subflow)
        if variables:  # It begins the sub-flow, anew or as it stands, and hands it data.
            ended = [(model.position[subflow], None)]
            model.add(node, node, assigns=ended, rare=True, **_emptied(model, subflow))
            model.add(node, node, changes=variables, rare=True)
    if layout.member.is_subflow:
        _add_finishing(model, node, layout)
        model.add(node, ("returned", name), model.wish.equals(0), length=3, **_ended(model, layout))
    return node


def add_stack_moves(model: Model, layout: PhaseLayout) -> None:
    name, offered, is_inside = layout.phase.name, _offered(model, layout), layout.member.is_subflow
    for subflow in offered:
        _add_beginning(model, layout, subflow)
    if is_inside:
        _add_endings(model, layout)
        _add_returns(model, layout)
    if offered or is_inside:  # A command to the stack may be all that a reply has.
        model.add(("calling", name), ("called", name), rare=True)
    for subflow in model.position:  # as a turn closes
        _add_emptying(model, ("idle", name), subflow)

    moving = ("restacking", name)
    for kind in _ROUTING if offered or is_inside else ():
        model.add((kind, name), moving, rare=True)
    for subflow in model.position if is_inside else offered:
        may_be_open = model.flag("was offered", subflow).equals(True)
        model.add(moving, model.going(name, model.spec.subflow_named[subflow].entry), may_be_open)
    for target, there in _ways_back(model) if is_inside else ():
        model.add(moving, model.going(name, target), there)


def _offered(model: Model, layout: PhaseLayout) -> list[str]:
    """The sub-flows that may be begun from this phase."""
    return [name for name in layout.member.tasks if name in model.position]


def _add_beginning(model: Model, layout: PhaseLayout, subflow: str) -> None:
    """By the tool that has the sub-flow's name."""
    name = layout.phase.name
    if subflow not in layout.offers or layout.offers[subflow].kind != "subflow":
        return
    for kind in _BETWEEN_CALLS:
        _add_forgetting(model, (kind, name), layout, subflow)
    result = model.keys.slots(subflow).get(layout.bag)
    model.add(
        ("calling", name),
        model.going(name, model.spec.subflow_named[subflow].entry),
        model.wish.equals(0) & model.position[subflow].equals(None),
        assigns=[(result, ABSENT)] if result else [],
        cue=Call(subflow),
        length=2,
        driver="outside",
        spare=True,
        **_emptied(model, subflow),
    )


def _add_emptying(model: Model, node: Node, subflow: str) -> None:
    if (emptied := _emptied(model, subflow))["changes"]:
        model.add(node, node, model.position[subflow].equals(None), rare=True, **emptied)


def _add_forgetting(model: Model, node: Node, layout: PhaseLayout, subflow: str) -> None:
    """To begin a sub-flow unsets its last result, in the data of the phase that begins it."""
    if slot := model.keys.slots(subflow).get(layout.bag):
        changes = model.keys.written([subflow], layout.bag)
        model.add(node, node, changes=changes, leaves=slot.cases[0], rare=True)


def _add_finishing(model: Model, node: Node, layout: PhaseLayout) -> None:
    """The result goes to the phase that began the sub-flow, which may be any."""
    subflow = layout.member.name
    results = model.keys.written([subflow], *model.survey.reads)
    model.add(node, node, changes=results, assigns=[(model.position[subflow], None)], rare=True)


def _add_endings(model: Model, layout: PhaseLayout) -> None:
    """Those of the phase's own sub-flow, but for a tool's `finish`."""
    name, subflow = layout.phase.name, layout.member.name
    for kind in (*_BETWEEN_CALLS, "idle"):  # It is cancelled, or dropped with another.
        model.add((kind, name), (kind, name), assigns=[(model.position[subflow], None)], rare=True)
    for node in (("calling", name), ("called", name), ("confirmed", name)):  # It is begun anew.
        _add_emptying(model, node, subflow)
    for kind in _ROUTING if layout.phase.final else ():
        _add_finishing(model, (kind, name), layout)

    ended = _ended(model, layout)
    for offer in layout.offers.values():
        if offer.kind == "cancel":
            cue, no_wish = Call(offer.schema.name), model.wish.equals(0)
            model.add(("calling", name), ("cancelled", name), no_wish, cue=cue, length=2, **ended)
    if layout.phase.final:
        last = "arrived" if returns_at_once(layout) else "reviewed"
        model.add((last, name), ("finished", name), **ended)


def _add_returns(model: Model, layout: PhaseLayout) -> None:
    """For plans: from each way in which the sub-flow has ended to each phase that may resume."""
    name, subflow = layout.phase.name, layout.member.name
    all_are_over = model.space.all_of([each.equals(None) for each in model.position.values()])
    for target, there in _ways_back(model):
        going, bag = model.going(name, target), model.spec.layouts[target].bag
        there &= model.space.everything if model.survey.subflow_of(target) else all_are_over
        result: dict[str, Any] = {"changes": model.keys.written([subflow], bag), "spare": True}
        empty, any_result = model.keys.like(subflow, {}, bag), model.keys.like(subflow, ..., bag)
        model.add(("cancelled", name), going, there, spare=True)
        model.add(("finished", name), going, there, leaves=empty, **result)
        model.add(("returned", name), going, there, leaves=any_result, cue=Finishes(), **result)


def _ways_back(model: Model) -> list[tuple[str, States]]:
    """Each phase at which the flow or a sub-flow may be waiting, and in which states it is."""
    ways = [(name or model.spec.initial, model.home.equals(name)) for name in model.home.values]
    for position in model.position.values():
        ways += [(name, position.equals(name)) for name in position.values[1:]]
    return ways


def _ended(model: Model, layout: PhaseLayout) -> dict[str, Any]:
    """The details of a spare arc that ends the phase's own sub-flow."""
    position = model.position[layout.member.name]
    return {"assigns": [(position, None)], "driver": "outside", "spare": True}


def _emptied(model: Model, subflow: str) -> dict[str, Any]:
    """The details of an arc that empties a sub-flow's data."""
    changes = model.keys.written(model.survey.values, bag_of(subflow))
    absent = [each.cases[0] for each in changes if isinstance(each.label, Slot)]
    return {"changes": changes, "leaves": model.space.all_of(absent)}
