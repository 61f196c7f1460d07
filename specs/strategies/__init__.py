"""Hypothesis strategies for flows and for what happens to them. They need the `specs` extra."""

from turnstep.adapters.errors import missing_extra

try:
    from hypothesis import strategies as st
except ImportError as error:
    raise missing_extra("specs", "Generating conversations") from error

from turnstep.kernel import Event, FlowSpec, State, initial_state, step
from turnstep.specs.strategies.dice import Dice
from turnstep.specs.strategies.happenings import an_event
from turnstep.specs.strategies.specs import a_flow

__all__ = ["conversations", "events", "flows"]


@st.composite
def flows(draw: st.DrawFn) -> FlowSpec:
    """Sound specs of up to five phases, with any mix of the kernel's features."""
    return a_flow(Dice(draw))


@st.composite
def events(draw: st.DrawFn, state: State, *, hostile: bool = True) -> Event:
    """What may happen next: a host's event, or any answer to a pending task.

    Some `hostile` ones are also late, repeated, out of order, malformed or of the wrong type.
    """
    return an_event(Dice(draw), state, hostile=hostile)


@st.composite
def conversations(
    draw: st.DrawFn, spec: FlowSpec, *, length: int = 30, hostile: bool = True
) -> list[Event]:
    """Up to `length` events for a new conversation, each drawn for the state that it meets."""
    dice, state = Dice(draw), initial_state(spec)
    happened = []
    for _ in range(dice.below(length + 1)):
        happened.append(event := an_event(dice, state, hostile=hostile))
        state, _effects = step(state, event)
    return happened
