"""The private, mutable copy of a state that one step works on."""

from typing import TypeAlias

from msgspec.structs import astuple

from turnstep.effects import Cancel, Message, Notice, Persist, Recorded, Say, Task, Usage
from turnstep.kernel.events import Event
from turnstep.kernel.state import IDLE, Fields, Progress, State, Work

Effect: TypeAlias = Persist[Event] | Task | Notice


class Draft(Fields):
    """A state's fields, and the effects so far."""

    effects: list[Effect] = []

    def next_id(self) -> str:
        """An id for the effect that is emitted next."""
        return f"{self.seq}.{len(self.effects)}"

    def ask(self, task: Task) -> None:
        """Emit a task, and hold the turn until it is answered."""
        self.awaited += (task,)
        self.effects.append(task)

    def forget(self, task: Task) -> None:
        self.awaited = tuple([other for other in self.awaited if other is not task])
        if self.background:
            self.background = tuple([other for other in self.background if other is not task])

    def cancel(self, task: Task) -> None:
        self.forget(task)
        self.effects.append(Cancel(task.id))

    def record(self, message: Message, remembered: Message | None = None) -> None:
        """Add a message to the transcript, and it or its `remembered` form to the turn."""
        self.effects.append(Recorded(message))
        self.progress.messages += (remembered or message,)
        if message.role == "assistant":
            self.latest = ()

    def say(self, text: str, *, last: bool) -> None:
        """Deliver text. Turn-end actions wait for the `last` of a turn."""
        self.progress.said += (text,)
        if last and self.owed:
            self.ask(Say(text, self.next_id()))
        else:
            self.effects.append(Say(text))

    def spend(self, usage: Usage) -> None:
        """Count tokens against the conversation and the open turn."""
        spent = self.progress.usage
        self.usage += usage
        self.progress.usage = usage if spent is None else spent + usage


def thaw(state: State) -> Draft:
    draft = Draft(*astuple(state))
    if state.progress is not IDLE:
        draft.progress = Work(*astuple(state.progress))
    return draft


def freeze(draft: Draft) -> State:
    if draft.progress is not IDLE:
        draft.progress = Progress(*astuple(draft.progress))
    return State(*astuple(draft)[:-1])
