"""The arcs of the model's calls, and of those that a yes runs.

    speak ─▶ calling ─starts─▶ running ─ends─▶ called ─▶ route, or a move that was asked for
                └──── asks the customer ───────▶ ┘
    handled ─a yes─▶ confirming ─▶ ... ─▶ confirmed ─▶ route, or a move

A form is just its tool here. Whatever values a form holds, the model could have given them all in
one call. And its place on the stack, at any depth, can only keep that call from being made.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from turnstep.kernel import Edge, Has, ToolSpec
from turnstep.kernel.spec.layout import Offer, PhaseLayout
from turnstep.specs.checker.model import guesses
from turnstep.specs.checker.model.arcs import Agrees, Arrives, Call, Node, Reply, Returns
from turnstep.specs.checker.model.graph import Model
from turnstep.specs.checker.model.sets import States
from turnstep.specs.checker.model.subflows import after_success, is_running
from turnstep.specs.checker.model.survey import bag_for, keys_asked_about, targets_of
from turnstep.specs.rules import Fact


class Wish(NamedTuple):
    """A move that a tool has asked for, to `target` or else back. It is judged after the reply.

    `edges` are those that the tool's name fires, and `keys` those that it may write on arrival.
    """

    target: str | None
    edges: tuple[Edge, ...]
    keys: tuple[str, ...]


def add_calls(model: Model, layout: PhaseLayout) -> None:
    if layout.phase.silent:
        return
    name, flags = layout.phase.name, model.gates.offered[layout.phase.name]
    calling, called = ("calling", name), ("called", name)
    tools = [offer for offer in layout.offers.values() if offer.tool is not None]
    wishes = list(dict.fromkeys(wish for each in tools for wish in _wishes_of(model, layout, each)))

    asked: dict[str, Any] = {"cue": Reply("calls"), "copies": tuple(dict(flags.values()).items())}
    model.add(("speak", name), calling, model.wants.equals(True), driver="model", **asked)
    model.add(called, calling, length=1)  # A plan has calls share a reply only if they must.
    _add_moves(model, layout, called, wishes)
    if layout.confirmed_tools:
        _add_moves(model, layout, ("confirmed", name), wishes)
        model.add(("confirmed", name), ("confirming", name), rare=True)  # A yes may run several.

    for offer in layout.offers.values():
        flag = flags.get(offer.schema.name)
        was_offered = model.space.everything if flag is None else flag[0].equals(True)
        if (tool := offer.tool) is None:
            _add_implied(model, layout, offer, was_offered)
        elif tool.confirm:
            _add_question(model, layout, offer, was_offered)
            admitted = ("admitted", name, tool.name)
            _add_run(model, layout, offer, admitted, ("confirmed", name), wishes)
        else:
            details = {"needs": was_offered, "cue": Call(tool.name), "length": 2}
            _add_run(model, layout, offer, calling, called, wishes, **details)


def _add_question(model: Model, layout: PhaseLayout, offer: Offer, was_offered: States) -> None:
    """The call ends the turn with a question, and is judged again once that has had its yes."""
    name, tool, question = layout.phase.name, offer.schema.name, model.question
    passes, called = _passes(model, layout, offer), ("called", name)
    asks = [(question, tool), (model.wants, False)]
    model.add(
        ("calling", name), called, was_offered & passes, assigns=asks, cue=Call(tool), length=2
    )

    admitted, confirmed = ("admitted", name, tool), Fact("confirmed", tool)
    yes: dict[str, Any] = {"assigns": [(question, None)], "cue": Agrees(), "driver": "outside"}
    model.add(("handled", name), admitted, question.equals(tool) & passes, fact=confirmed, **yes)
    # With several calls in one question, this one may be refused now, and another run.
    model.add(("handled", name), ("confirming", name), question.equals(tool), rare=True, **yes)
    model.add(("confirming", name), admitted, passes, fact=confirmed)
    # Its question may have changed, so that the customer is asked anew.
    model.add(("confirming", name), ("confirmed", name), passes, assigns=asks, rare=True)


def _passes(model: Model, layout: PhaseLayout, offer: Offer) -> States:
    """The states in which some call of this tool passes all that the kernel itself checks."""
    tool, bag = _tool(offer), bag_for(layout, offer)
    states = model.keys.with_some_arguments(tool, bag)
    states &= model.space.all_of([model.keys.where(Has(k), bag) for k in keys_asked_about(tool)])
    if model.spec.behaviour.judges_calls_in_order:
        states &= model.gates.is_offered(layout, offer)
    return states & model.flag("spent", tool.name).equals(False) if tool.once else states


def _add_run(
    model: Model,
    layout: PhaseLayout,
    offer: Offer,
    source: Node,
    over: Node,
    wishes: list[Wish],
    **starting: Any,
) -> None:
    """`once_per` is left out, as the model cannot tell values apart. `deciding` accounts for it."""
    tool, bag = _tool(offer), bag_for(layout, offer)
    running, subject = ("running", layout.phase.name, tool.name), f"The tool {tool.name}"
    spent = [model.flag("spent", tool.name)] if tool.once else []
    starting["needs"] = starting.get("needs", model.space.everything) & _passes(
        model, layout, offer
    )
    assigns = [*((flag, True) for flag in spent), *model.keys.unset(tool.consumes, bag)]
    model.add(source, running, assigns=assigns, fact=Fact("started", tool.name), **starting)

    failed: dict[str, Any] = {"fact": Fact("failed", tool.name), "cue": Returns(failure="error")}
    model.add(running, over, assigns=[(flag, False) for flag in spent], length=4, **failed)
    # This is also a call whose writes are refused, or that breaks its promise.
    model.add(running, over, cue=Returns(failure="timeout"), length=4)

    returns: dict[str, Any] = {"fact": Fact("succeeded", tool.name), "length": 2}
    returns["leaves"] = model.keys.all_set(tool.ensures)
    stays = guesses.stays(subject) if targets_of(offer) else ()
    done = after_success(model, layout, tool, over)
    model.add_writes(running, done, bag, tool.sets, subject, stays, cue=Returns(), **returns)
    for wish in _wishes_of(model, layout, offer):
        returns |= {
            "cue": Returns(wish.target, back=wish.target is None),
            "needs": model.wish.equals(0),
            "assigns": [(model.wish, wishes.index(wish) + 1)],
        }
        guessed = guesses.goes_back(subject) if wish.target is None else ()
        model.add_writes(running, done, bag, tool.sets, subject, guessed, **returns)


def _wishes_of(model: Model, layout: PhaseLayout, offer: Offer) -> Iterator[Wish]:
    layouts, keys = model.spec.layouts, model.survey.writable(_tool(offer).sets)
    for target in (*targets_of(offer), *([None] if layout.phase.anywhere else [])):
        bags = [each.bag for each in layouts.values()] if target is None else [layouts[target].bag]
        own = [key for key in keys if any(model.survey.is_local(key, bag) for bag in bags)]
        yield Wish(target, offer.edges if target else (), tuple(own))


def _add_moves(model: Model, layout: PhaseLayout, over: Node, wishes: list[Wish]) -> None:
    """Of several wishes the first that is granted wins. The others are as if never made."""
    model.add(over, ("route", layout.phase.name), model.wish.equals(0))
    for number, wish in enumerate(wishes, 1):
        for target, granted, is_certain in _ways(model, layout, wish):
            going, bag = model.going(layout.phase.name, target), model.spec.layouts[target].bag
            details: dict[str, Any] = {"assigns": [(model.wish, 0)], "rare": not is_certain}
            granted &= model.wish.equals(number)
            model.add(over, going, granted, **details)
            if own := model.keys.written(wish.keys, bag):
                details |= {"cue": Arrives(), "guesses": guesses.local(model.spec)}
                model.add(over, going, granted, changes=own, **details)


def _ways(model: Model, layout: PhaseLayout, wish: Wish) -> list[tuple[str, States, bool]]:
    """Where a wish may lead, in which states, and whether it certainly does in those."""
    if wish.target is None:
        ways = list(model.digressions[model.survey.subflow_of(layout.phase.name)].ways_back())
    else:
        ways = [(wish.target, model.gates.may_move(layout, wish.target, wish.edges), True)]
    return [(to, states & is_running(model, layout), certain) for to, states, certain in ways]


def _add_implied(model: Model, layout: PhaseLayout, offer: Offer, was_offered: States) -> None:
    """A tool with no code writes nothing, so it may as well be the reply's last call."""
    name, needs = layout.phase.name, was_offered & model.wish.equals(0)
    # Digressions and handoffs are meant to go both ways, so they do not count as a loop.
    driver = "model" if offer.kind == "edge" else "outside"
    # A little dearer from a digression, so that a plan nests them only if it must.
    length = 2 + (layout.phase.anywhere and offer.kind == "jump")
    details: dict[str, Any] = {"cue": Call(offer.schema.name), "length": length, "driver": driver}
    ways: list[tuple[str, States, bool]] = []
    match offer.kind:
        case "edge":
            firsts, running = model.gates.first_open(offer.edges), is_running(model, layout)
            ways = [(edge.target, states & running, True) for edge, states in firsts]
        case "jump" | "back":
            ways = _ways(model, layout, Wish(offer.target or None, (), ()))
        case "aside":
            model.add(("calling", name), ("aside", name), needs, **details)
            if not model.spec.behaviour.failure_keeps_progress:
                # A retry forgets the aside, and asks the model without a look at the edges.
                retried: dict[str, Any] = {"cue": Reply("outage"), "length": 5, "driver": driver}
                model.add(("aside", name), ("speak", name), **retried)
    for target, granted, is_certain in ways:
        going = model.going(name, target)
        model.add(("calling", name), going, needs & granted, rare=not is_certain, **details)


def _tool(offer: Offer) -> ToolSpec:
    assert offer.tool is not None
    return offer.tool
