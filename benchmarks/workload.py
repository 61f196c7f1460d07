"""The conversation that every contender holds, and the requests that it must lead to."""

from typing import Any, NamedTuple

MESSAGE_CHARS = 200
WINDOW = 20
TURNS_PER_PHASE = 5

KEPT = WINDOW - 2
"""Earlier messages in a request: the whole turns that fit in the window beside the new message."""

IDENTITY = "You are the support agent of a shop that sells bicycles. Be brief and kind."
INSTRUCTIONS = {
    "greet": "Welcome the customer, and ask what brings them here today.",
    "investigate": "Ask one question at a time until you know what has gone wrong.",
    "resolve": "Offer a repair, an exchange or a refund, and say how long each takes.",
    "confirm": "Repeat what was agreed, and ask whether there is anything else.",
}
PHASES = tuple(INSTRUCTIONS)
SYSTEM = {phase: f"{IDENTITY}\n\n{text}" for phase, text in INSTRUCTIONS.items()}
CYCLE = TURNS_PER_PHASE * len(PHASES)

_PROSE = 2 * (
    "The rear wheel began to click on my way to work, and by evening the chain had slipped twice. "
    "I bought the bicycle in March and have kept the receipt, though not the box that it came in. "
    "A mechanic can look at it on Thursday morning, or we can send a new wheel to your home. "
)

Sent = list[tuple[str, str]]
"""A request in a form that belongs to no library: roles and texts, the system prompt first."""


class Turn(NamedTuple):
    """What the user says, what the model will answer, and in which phase.

    `moves_to` is that phase if this turn enters it.
    """

    text: str
    reply: str
    phase: str
    moves_to: str | None


class FakeModel:
    """Answers at once with the reply that it was last given, and keeps the last request."""

    reply = ""
    request: Any = None

    def answer(self, request: Any) -> str:
        self.request = request
        return self.reply


def message(number: int) -> str:
    """No two are alike, so that no cache can flatter anyone."""
    at = number * 7 % (len(_PROSE) // 2)
    return f"{number}: {_PROSE[at:]}"[: MESSAGE_CHARS - 1] + "."


def turn(number: int) -> Turn:
    """Turns are numbered from 0."""
    phase = PHASES[number % CYCLE // TURNS_PER_PHASE]
    moves = number > 0 and number % TURNS_PER_PHASE == 0
    return Turn(message(2 * number), message(2 * number + 1), phase, phase if moves else None)


def expected(number: int) -> Sent:
    """What the model must be sent in this turn."""
    numbers = range(max(2 * number - KEPT, 0), 2 * number + 1)
    said = [("assistant" if each % 2 else "user", message(each)) for each in numbers]
    return [("system", SYSTEM[turn(number).phase]), *said]
