"""A world's conversations on the real kernel, as a graph of its states."""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from turnstep.effects import Rejected
from turnstep.kernel import State, initial_state, step


class Move(NamedTuple):
    """One step, between the states that have the numbers `source` and `target`."""

    source: int
    target: int
    before: State
    event: object
    after: State
    effects: tuple


class Runs(NamedTuple):
    """State 0 is the one before the start. If `complete`, no conversation leaves these states."""

    states: list[State]
    moves: list[Move]
    complete: bool

    def events_to(self, number):
        """A conversation that ends in this state, for reading a failure."""
        first = {move.target: move for move in reversed(self.moves)}
        events = []
        while number:
            events.insert(0, first[number].event)
            number = first[number].source
        return events


def every_run(world, most_moves):
    """Try every event in every state, the nearest first, until no new state comes of it."""
    states, moves, numbers = [initial_state(world.spec)], [], {}
    for source, state in enumerate(states):  # The list grows as it is read.
        if len(moves) > most_moves:
            return Runs(states, moves, complete=False)
        for event in () if state.ended else every_event(world, state):
            after, effects = step(state, event)
            if type(effects[0]) is not Rejected:
                target = numbers.setdefault(without_words(world, after), len(states))
                states += [after] * (target == len(states))
                moves.append(Move(source, target, state, event, after, effects))
    return Runs(states, moves, complete=True)


def random_runs(world, random, count=5, length=40):
    states, moves = [initial_state(world.spec)], []
    for _ in range(count):
        source = 0
        for _ in range(length):
            event = world.event(state := states[source], random.choice)
            after, effects = step(state, event)
            if type(effects[0]) is not Rejected:
                moves.append(Move(source, len(states), state, event, after, effects))
                source = len(states)
                states.append(after)
            if after.ended:
                break
    return Runs(states, moves, complete=False)


def every_event(world, state):
    """The world's event for each series of picks, counted through like an odometer."""
    digits, sizes = [], []

    def pick(options):
        distinct = list({id(option): option for option in options}.values())
        if len(sizes) == len(digits):
            digits.append(0)
        sizes.append(len(distinct))
        return distinct[digits[len(sizes) - 1]]

    while True:
        yield world.event(state, pick)
        while digits and digits[-1] + 1 == sizes[len(digits) - 1]:
            digits.pop()
        if not digits:
            return
        digits[-1] += 1
        sizes.clear()


def without_words(world, state):
    """The whole state but for its texts and serial numbers, which alone would grow for ever.

    A field counts unless it is named here, so a new one can only make more states.
    """
    turn, question = state.progress, state.question
    replies = [(state.turn - each.turn < 2, bool(each.texts)) for each in state.spoken]
    progress = replace(
        turn,
        cause=0,
        messages=[each.role for each in turn.messages[-1:]],
        left=(),
        said=bool(turn.said),
        calls=[replace(c, id="", task=bool(c.task), error=bool(c.error)) for c in turn.calls],
        floor=0,
        partial=bool(turn.partial),
        whole=bool(turn.whole),
        sayings=bool(turn.sayings),
    )
    bare = replace(
        state,
        spec=None,
        seq=0,
        turn=0,
        histories={},
        notes=(),
        written_off={},
        recoveries=min(state.recoveries, state.spec.limits.recoveries + 1),
        # The last replies are kept only so that an interruption can cut them.
        latest=world.has("unheard") and state.latest,
        spoken=world.has("unheard") and replies,
        question=question and (question.confirmation.calls, question.turn == state.turn),
        queue=[(each.event, each.early) for each in state.queue],
        awaited=list(map(_task_without_words, state.awaited)),
        background=len(state.background),
        timers=[(t.kind, t.kind == "edge" and t.about, t.fired > 0, t.taken) for t in state.timers],
        progress=progress,
    )
    return msgspec.msgpack.encode(bare, order="deterministic")


def _task_without_words(task):
    return type(task).__name__, *(getattr(task, n, None) for n in ("name", "role", "arguments"))
