"""The messages of a request: a view of what was recorded that every provider accepts."""

from turnstep.effects import Message, Opaque, Text
from turnstep.kernel.history import History

STAND_IN = Message(
    "user",
    (Text("[The user has said nothing new. Speak next, as your instructions say.]"),),
    synthetic=True,
)

SUMMARY_HEADING = "[A summary of the earlier conversation]"


def view(history: History, turn: tuple[Message, ...]) -> tuple[Message, ...]:
    """The kept first message, the summary, the window and the turn, with roles alternating.

    The turn ends on the user's side, and its results follow their calls, as it is recorded.
    """
    ahead: tuple[Message, ...] = () if history.first is None else (history.first,)
    if history.summary:
        text = Text(f"{SUMMARY_HEADING}\n{history.summary}")
        ahead += (Message("user", (text,), synthetic=True),)
    visible = history.visible
    if not ahead and (visible or turn)[0].role == "assistant":
        ahead = (STAND_IN,)
    if len(visible) > 2 and history.alternates_from <= history.shown:
        # Only the two seams can need merging, so the history's length costs only its copy.
        return _merged(ahead + visible[:1]) + visible[1:-1] + _merged(visible[-1:] + turn)
    return _merged(ahead + visible + turn)


def _merged(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    merged: list[Message] = []
    role = ""
    for message in messages:
        if message.role == role:
            merged[-1] = _joined(merged[-1], message)
        else:
            role = message.role
            merged.append(message)
    return tuple(merged)


def _joined(one: Message, other: Message) -> Message:
    parts = one.parts + other.parts
    if one.role == "assistant":
        # A provider's own data is valid only in the message that it came in.
        parts = tuple([part for part in parts if not isinstance(part, Opaque)])
    return Message(one.role, parts, one.synthetic and other.synthetic)
