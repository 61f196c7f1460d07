"""python-statemachine as an independent oracle for the order of entries and exits."""

from collections.abc import Sequence
from functools import cache
from typing import Any


class Statechart:
    """A chart with a transition from each phase to each, since a host may go anywhere."""

    def __init__(self, phases: Sequence[str]) -> None:
        self.phases = list(phases)

    def hooks(self, source: str | None, target: str) -> list[tuple[str, str]]:
        """The ("on_exit" or "on_enter", phase) pairs of one move, or of the start."""
        origin = None if source is None else self.phases.index(source)
        order = _order(len(self.phases), origin, self.phases.index(target))
        return [(role, self.phases[at]) for role, at in order]


class _Log:
    def __init__(self) -> None:
        self.lines: list[tuple[str, int]] = []

    def on_exit_state(self, state: Any) -> None:
        self.lines.append(("on_exit", state.value - 1))

    def on_enter_state(self, state: Any) -> None:
        self.lines.append(("on_enter", state.value - 1))


@cache
def _order(size: int, source: int | None, target: int) -> tuple[tuple[str, int], ...]:
    log = _Log()
    machine = _chart(size)(start_value=(target if source is None else source) + 1, listeners=[log])
    if source is not None:
        log.lines.clear()
        machine.send(f"to_{target}")
    return tuple(log.lines)


@cache
def _chart(size: int) -> Any:
    """States go by number, since the library cannot take every name that a phase may have."""
    from statemachine import State, StateChart

    states = [State(value=at + 1, initial=at == 0) for at in range(size)]
    body: dict[str, object] = {f"s{at}": state for at, state in enumerate(states)}
    body |= {f"to_{at}": state.from_(*states) for at, state in enumerate(states)}
    build: Any = type(StateChart)
    return build("Phases", (StateChart,), body)
