"""The event for each call of a conversation, or a `RejectedError` that names the bad argument.

Every host with such calls builds its events here, so all of them refuse the same input.
"""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from turnstep.adapters.authoring.attachment import Attachment
from turnstep.adapters.authoring.data import as_json
from turnstep.adapters.errors import RejectedError
from turnstep.adapters.runtime.journals import checked_id
from turnstep.adapters.runtime.replies import Answers
from turnstep.effects import Data, Decision
from turnstep.kernel import AssistantSaid, Done, Goto, Interrupt, Signal, UserSaid, hosting
from turnstep.kernel.wording import key_not_text


def message(
    text: str,
    id: str | None,
    transition_to: str | None,
    answers: Answers,
    sent: Iterable[Attachment] = (),
) -> UserSaid:
    if transition_to is not None:
        _text(transition_to, "A phase's name")
    if answers is not None and answers is not False and not isinstance(answers, str):
        raise RejectedError("invalid", "answers= takes reply.confirmation.id, or False.")
    id = id if id is None else checked_id(id, "message")
    refs = tuple([each.ref for each in sent])
    return UserSaid(_text(text, "A message"), id, transition_to, answers=answers, attachments=refs)


def button(id: str, yes: bool) -> UserSaid:
    """The event of `confirm`."""
    event = hosting.button(_text(id, "A question's id"), yes=_flag(yes, "yes="))
    checked_id(event.id or "", "question")
    return event


def signal(name: str, values: Mapping[str, Any] | None) -> Signal:
    return Signal(_text(name, "A signal's name"), data(values, "data"))


def goto(phase: str) -> Goto:
    return Goto(_text(phase, "A phase's name"))


def added_reply(text: str, author: str, deliver: bool) -> AssistantSaid:
    said = _text(text, "A reply"), _text(author, "author=")
    return AssistantSaid(*said, _flag(deliver, "deliver="))


def decision(id: str, approve: bool, arguments: Mapping[str, Any] | None, reason: str) -> Done:
    _flag(approve, "approve=")
    edited = None if arguments is None else data(arguments, "arguments")
    return Done(id, Decision(approve, edited, _text(reason, "A reason")))


def interruption(heard: str | None, turn: int | None) -> Interrupt:
    if turn is not None and type(turn) is not int:
        raise RejectedError("invalid", f"turn= is a reply's turn, not {type(turn).__name__}.")
    return Interrupt(heard if heard is None else _text(heard, "heard="), turn)


def data(value: Mapping[str, Any] | None, name: str) -> Data:
    if value is not None and not isinstance(value, Mapping):
        raise RejectedError("invalid", f"{name}= is a dict, not {type(value).__name__}.")
    for key in value or ():  # On the way to a workflow, JSON would turn 1 into "1".
        if not isinstance(cast(object, key), str):
            raise RejectedError("invalid", key_not_text(key))
    return {key: as_json(item, f"{name}[{key!r}]") for key, item in (value or {}).items()}


def _flag(value: bool, name: str) -> bool:
    if not isinstance(value, bool):
        raise RejectedError("invalid", f"{name} is True or False, not {value!r}.")
    return value


def _text(value: str, what: str) -> str:
    if not isinstance(value, str):
        raise RejectedError("invalid", f"{what} is a string, not {type(value).__name__}.")
    return value
