"""What one memory holds of the turns that have closed."""

from itertools import chain

from turnstep.effects import Message, ToolResult, Value

_CHUNK = 256


class History(Value, frozen=True):
    """A memory's messages, numbered from the first that it ever got.

    They are kept in chunks that states share, so appending copies only the last chunk, and
    nothing that walks a history recurses. Those before number `start` have left the state. Those
    before number `shown` are outside the view: any that are still here wait for a summary.
    """

    recent: tuple[Message, ...] = ()
    older: tuple[tuple[Message, ...], ...] = ()
    start: int = 0
    shown: int = 0
    first: Message | None = None  # the user's first message, once the window has passed it
    summary: str = ""
    failures: int = 0  # summaries in a row that failed
    retry_at: int = 0  # the turn before which no summary is tried

    @property
    def end(self) -> int:
        """The number that the next message gets."""
        return self.start + len(self.older) * _CHUNK + len(self.recent)

    @property
    def messages(self) -> tuple[Message, ...]:
        return (*chain.from_iterable(self.older), *self.recent) if self.older else self.recent

    @property
    def visible(self) -> tuple[Message, ...]:
        return self.messages[self.shown - self.start :]

    def appended(self, messages: tuple[Message, ...]) -> "History":
        return self._holding(self.recent + messages, self.older, self.start, self.shown, self.first)

    def cut(self, start: int, shown: int, first: Message | None) -> "History":
        """Without the messages before number `start`, and hiding those before `shown`."""
        return self._holding(self.messages[start - self.start :], (), start, shown, first)

    def _holding(
        self,
        recent: tuple[Message, ...],
        older: tuple[tuple[Message, ...], ...],
        start: int,
        shown: int,
        first: Message | None,
    ) -> "History":
        if len(recent) > _CHUNK:
            full = (len(recent) - 1) // _CHUNK * _CHUNK
            older += tuple([recent[at : at + _CHUNK] for at in range(0, full, _CHUNK)])
            recent = recent[full:]
        return History(
            recent, older, start, shown, first, self.summary, self.failures, self.retry_at
        )


EMPTY = History()


def opens_turn(message: Message) -> bool:
    """Whether a history may be cut just before this message."""
    return message.role == "user" and type(message.parts[0]) is not ToolResult


def turn_from(messages: tuple[Message, ...], at: int) -> int:
    """The index of the first turn that opens at `at` or later, or else the end."""
    end = len(messages)
    while at < end and not opens_turn(messages[at]):
        at += 1
    return min(at, end)


def turn_until(messages: tuple[Message, ...], at: int) -> int:
    """The last index up to `at` where a turn opens or the messages end, or else 0."""
    while 0 < at < len(messages) and not opens_turn(messages[at]):
        at -= 1
    return max(at, 0)
