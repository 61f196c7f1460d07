"""What can be read off a state."""

from turnstep.effects import AskApproval, AssembledPrompt, BlockSpec, Data, Message, Task
from turnstep.kernel.conditions import holds
from turnstep.kernel.history import EMPTY, History
from turnstep.kernel.parts import Edge
from turnstep.kernel.places import Offer, Place
from turnstep.kernel.prompt import Sources, assemble
from turnstep.kernel.state import Fields, Status


def status(state: Fields) -> Status:
    """A turn that waits for decisions and nothing else is "parked", and any other "busy"."""
    if not state.awaited:
        return "ended" if state.ended else "idle" if state.seq else "new"
    for task in state.awaited:
        if type(task) is not AskApproval:
            return "busy"
    return "parked"


def pending(state: Fields) -> tuple[Task, ...]:
    """The effects that still need an answer."""
    return state.awaited + state.background


def approvals(state: Fields) -> tuple[AskApproval, ...]:
    return tuple([task for task in state.awaited if isinstance(task, AskApproval)])


def place(state: Fields) -> Place:
    """The current phase with all that bears on it, or the initial one if none was entered."""
    return state.spec.places[state.phase or state.spec.initial]


def scope(state: Fields) -> Data:
    """What templates and conditions read: the phase's own data over the flow's."""
    local = state.locals.get(state.phase or "")
    return state.data | local if local else state.data


def history(state: Fields) -> History:
    """The current phase's memory, without the open turn."""
    return state.histories.get(place(state).phase.memory, EMPTY)


def retained(state: Fields) -> tuple[Message, ...]:
    """What the current memory shows of what was really said, the open turn included."""
    past = history(state)
    messages = (past.first, *past.visible, *state.progress.messages)
    return tuple([message for message in messages if message and not message.synthetic])


def summary(state: Fields) -> str:
    """The current memory's summary, if it has one."""
    return history(state).summary


def prompt_blocks(state: Fields) -> tuple[BlockSpec, ...]:
    here = place(state)
    return here.member.base_blocks if state.progress.aside else here.base + state.blocks


def prompt(state: Fields, rendered: dict[str, str] | None = None) -> AssembledPrompt:
    """The system prompt, given the text of the blocks that are code."""
    sources = Sources(scope(state), state.fills, rendered or {})
    return assemble(prompt_blocks(state), sources, place(state).member.token_budget)


def offers(state: Fields) -> list[Offer]:
    """The tools that the model may call now."""
    if state.progress.aside:
        return []
    return [offer for offer in place(state).offers.values() if _is_offered(state, offer)]


def is_guarded(state: Fields, edge: Edge) -> bool:
    """Whether the guard of a `tool_only` edge holds it shut."""
    return edge.tool_only and edge.when is not None and not holds(edge.when, scope(state))


def awaits_user(state: Fields, edge: Edge) -> bool:
    return edge.requires_user_turn and not state.user_spoke


def open_edge(state: Fields, edges: tuple[Edge, ...]) -> Edge | None:
    """The first of these edges whose contract is met."""
    return next((e for e in edges if not is_guarded(state, e) and not awaits_user(state, e)), None)


def _is_offered(state: Fields, offer: Offer) -> bool:
    if offer.tool is not None:
        if offer.edges and all(is_guarded(state, edge) for edge in offer.edges):
            return False
        return offer.tool.when is None or holds(offer.tool.when, scope(state))
    if offer.kind == "edge":
        return open_edge(state, offer.edges) is not None
    return offer.kind != "back" or bool(state.returns)
