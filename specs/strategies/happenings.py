"""What may happen next to a conversation: mostly what fits, and sometimes what does not."""

from turnstep.effects import (
    Changes,
    Decision,
    EffectResult,
    ModelReply,
    Patch,
    Rendered,
    ToolOutput,
)
from turnstep.kernel import (
    AssistantSaid,
    Done,
    Event,
    Failed,
    Goto,
    Interrupt,
    Recovered,
    Retry,
    Signal,
    Start,
    State,
    Upgraded,
    UserSaid,
)
from turnstep.specs.strategies.answers import an_answer, some_text
from turnstep.specs.strategies.dice import Dice
from turnstep.specs.strategies.specs import a_later_flow
from turnstep.specs.strategies.values import some_data

_RESULTS: tuple[EffectResult, ...] = (
    *(None, ModelReply.of("Late."), Changes(), Rendered(), ToolOutput(), Decision(True)),
    # No journal could give these back as they are.
    ModelReply.of("\ud800"),
    Changes(Patch({"day": (1, 2)})),
    ToolOutput(local=Patch({"day": float("nan")})),
)


def an_event(dice: Dice, state: State, *, hostile: bool) -> Event:
    if hostile and dice.chance(6 if state.seq else 25):
        return _misfit(dice, state)
    if not state.seq:
        return _start(dice, state)
    if state.background and dice.chance(25):
        return an_answer(dice, state, dice.pick(state.background))
    if state.awaited and not dice.chance(16):
        return an_answer(dice, state, dice.pick(state.awaited))
    if state.progress.retry_from and dice.chance(45):
        return Retry()
    return _from_the_host(dice, state)


def _start(dice: Dice, state: State) -> Start:
    return Start(
        dice.maybe(15, lambda: _a_phase(dice, state)),
        dice.maybe(15, lambda: some_text(dice, "user", state)),
        some_data(dice) if dice.chance(25) else {},
        nonce="n",
        quiet=dice.chance(10),
        prompt_only=dice.chance(12),
    )


def _from_the_host(dice: Dice, state: State) -> Event:
    busy = bool(state.awaited)
    signals = [edge.on for edge in state.spec.edges if edge.on and edge.source == state.phase]
    kind = dice.weighted(
        (6 if busy else 26, "message"),
        (1 if busy else 2, "reply"),
        (1 if busy else 3, "goto"),
        (0 if not signals else 1 if busy else 3, "signal"),
        (4 if busy else 2, "interrupt"),
        (4 if busy else len(state.background), "recover"),
        (0 if busy else 8 if state.progress.retry_from else 2, "upgrade"),
    )
    match kind:
        case "message":
            return _message(dice, state)
        case "reply":
            return AssistantSaid(some_text(dice, "host", state))
        case "goto":
            return Goto(_a_phase(dice, state))
        case "signal":
            return Signal(dice.pick(signals), some_data(dice) if dice.chance(50) else {})
        case "interrupt":
            return Interrupt(dice.pick((None, f"heard {state.seq}", "")))
        case "recover":
            return Recovered()
    return Upgraded(a_later_flow(dice, state.spec))


def _message(dice: Dice, state: State) -> UserSaid:
    return UserSaid(
        some_text(dice, "user", state),
        dice.pick((None, f"m{state.seq}", f"m{state.seq}", state.progress.message_id)),
        dice.maybe(8, lambda: _a_phase(dice, state)),
        some_text(dice, "host", state) if state.prompt_only and dice.chance(50) else "",
    )


def _misfit(dice: Dice, state: State) -> Event:
    """An event that is late, early, repeated, of the wrong type or malformed."""
    pending = [task.id for task in (*state.awaited, *state.background)]
    id = dice.pick([f"{state.seq - dice.below(3)}.{1 + dice.below(3)}", *pending])
    misfits: list[Event] = [
        Done(id, dice.pick(_RESULTS)),
        Done(id, dice.pick(_RESULTS)),
        Failed(id, "Late."),
        Start(dice.pick((None, "nowhere"))),
        Retry(),
        Recovered(),
        Interrupt("heard"),
        Upgraded(state.spec),
        UserSaid(dice.pick((" ", "Hello")), dice.pick((None, "")), dice.pick((None, "nowhere"))),
        AssistantSaid(""),
        Goto("nowhere"),
        Signal(dice.pick(("next", "no such signal")), {"day": dice.pick((1, float("nan")))}),
    ]
    return dice.pick(misfits)


def _a_phase(dice: Dice, state: State) -> str:
    return dice.pick(state.spec.phases).name
