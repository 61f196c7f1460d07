"""Invariants of what the kernel and its host owe each other."""

from collections.abc import Iterator

from turnstep.effects import (
    Cancel,
    Ended,
    Persist,
    Rejected,
    RunAction,
    RunTool,
    Task,
    TurnEnded,
    TurnFailed,
    TurnParked,
)
from turnstep.kernel import (
    AssistantSaid,
    Done,
    Failed,
    Goto,
    Recovered,
    Retry,
    Signal,
    Start,
    UserSaid,
)
from turnstep.specs.invariants.observed import Observed, waiting


def rejection_changes_nothing(seen: Observed) -> Iterator[str]:
    """An event that does not fit gives the same state, and one `Rejected` with a reason."""
    if seen.after != seen.before:
        yield "The state changed."
    if len(seen.effects) != 1 or not seen.new(Rejected)[0].reason:
        yield "The effects are not one Rejected with a reason."


def persist_comes_first(seen: Observed) -> Iterator[str]:
    """An accepted event gets the next number, and its one `Persist` is the first effect."""
    seq = seen.before.seq + 1
    if seen.after.seq != seq:
        yield f"The state counts {seen.after.seq} events after event {seq}."
    if seen.effects[:1] != (Persist(seq, seen.event),) or len(seen.new(Persist)) != 1:
        yield f"The effects do not begin with the only Persist of event {seq}."


def pending_is_what_is_unanswered(seen: Observed) -> Iterator[str]:
    """A task has an id of its own, and is pending until it is answered, cancelled or lost."""
    expected = {task.id: task for task in waiting(seen.before)}
    if isinstance(seen.event, Done | Failed) and expected.pop(seen.event.id, None) is None:
        yield f"An answer to {seen.event.id} was accepted, though nothing waited for it."
    if isinstance(seen.event, Recovered):
        expected = {id: task for id, task in expected.items() if task in seen.effects}
    for effect in seen.fresh:
        if isinstance(effect, Cancel) and expected.pop(effect.id, None) is None:
            yield f"{effect.id} was cancelled, though it was not pending."
        elif isinstance(effect, Task) and effect.id:
            if effect.id in expected or not effect.id.startswith(f"{seen.after.seq}."):
                yield f"The id {effect.id} is not new."
            expected[effect.id] = effect
    actual = waiting(seen.after)
    if len(actual) != len(expected) or any(expected.get(task.id) != task for task in actual):
        yield f"Pending are {[task.id for task in actual]}, and should be {list(expected)}."


def recovery_repeats_only_what_is_safe(seen: Observed) -> Iterator[str]:
    """After a crash all is asked for again, but for tools and actions that are not idempotent."""
    if not isinstance(seen.event, Recovered):
        return
    for task in waiting(seen.before):
        safe = True
        if isinstance(task, RunTool | RunAction):
            phase = seen.phase(task.phase)
            parts = phase.tools if isinstance(task, RunTool) else phase.actions
            safe = any(part.name == task.name and part.idempotent for part in parts)
        if seen.effects.count(task) != safe:
            yield f"{task!r} was asked for again {seen.effects.count(task)} times."


def every_turn_has_one_outcome(seen: Observed) -> Iterator[str]:
    """Each event that asks for a turn is queued, then open, then ends or fails once, in order."""
    before, after = seen.before, seen.after
    owed = [before.progress.cause] if before.awaited else []
    owed += [queued.seq for queued in before.queue]
    if isinstance(seen.event, Start | UserSaid | AssistantSaid | Goto | Signal | Retry):
        owed += [] if before.ended else [after.seq]
    for effect in seen.effects:
        if isinstance(effect, TurnEnded | TurnFailed | TurnParked):
            if owed[:1] != [effect.cause]:
                yield f"Turn {effect.cause} has an outcome, while those waiting are {owed}."
            owed = owed if isinstance(effect, TurnParked) else owed[1:]
    kept = [after.progress.cause] if after.awaited else []
    if owed != kept + [queued.seq for queued in after.queue] or (owed and not after.awaited):
        yield f"Turns {owed} have no outcome, and nothing pending will give them one."


def the_end_is_final(seen: Observed) -> Iterator[str]:
    """A conversation ends once, in a final phase, with nothing pending, and stays ended."""
    before, after = seen.before, seen.after
    if before.ended and not (after.ended and after.phase == before.phase and before.prompt_only):
        yield "An event was accepted after the end."
    if len(seen.new(Ended)) != (after.ended and not before.ended):
        yield "Ended was not reported exactly when the conversation ended."
    if after.ended and (waiting(after) or after.queue or not seen.phase(after.phase).final):
        yield "The conversation ended with work pending, or in a phase that is not final."


def only_its_own_flow_takes_it_up(seen: Observed) -> Iterator[str]:
    """A conversation passes to another name only if that flow says that it had the old one."""
    old, new = seen.before.spec, seen.after.spec
    if old.name != new.name and old.name not in new.formerly:
        yield f"The conversation passed from flow {old.name!r} to {new.name!r}."
