"""Invariants of what the kernel and its host owe each other."""

from collections.abc import Iterator

from turnstep.effects import (
    AskApproval,
    Cancel,
    Ended,
    Mishap,
    Persist,
    Rejected,
    RunAction,
    RunTool,
    SetTimer,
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
    TimerFired,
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
    if isinstance(seen.event, Done | Failed):
        id = seen.event.id
        if expected.pop(id, None) is None and id not in seen.before.written_off:
            yield f"An answer to {id} was accepted, though nothing waited for it."
    if isinstance(seen.event, Recovered):
        expected = {id: task for id, task in expected.items() if task in seen.effects}
    timers = [timer.id for timer in seen.before.timers] + [each.id for each in seen.new(SetTimer)]
    for effect in seen.fresh:
        if isinstance(effect, Cancel) and effect.id not in timers:
            if expected.pop(effect.id, None) is None:
                yield f"{effect.id} was cancelled, though it was not pending."
        elif isinstance(effect, Task) and effect.id:
            if effect.id in expected or not effect.id.startswith(f"{seen.after.seq}."):
                yield f"The id {effect.id} is not new."
            expected[effect.id] = effect
    actual = waiting(seen.after)
    if len(actual) != len(expected) or any(expected.get(task.id) != task for task in actual):
        yield f"Pending are {[task.id for task in actual]}, and should be {list(expected)}."


def notices_change_no_id(seen: Observed) -> Iterator[str]:
    """A step's tasks are numbered from 1, whatever else it emits. Under rules 1 they were not."""
    if seen.after.spec.behaviour.ignores_notices:
        ids = [effect.id for effect in seen.fresh if isinstance(effect, Task) and effect.id]
        if ids != [f"{seen.after.seq}.t{count}" for count in range(1, len(ids) + 1)]:
            yield f"The tasks of event {seen.after.seq} have the ids {ids}."


def recovery_repeats_only_what_is_safe(seen: Observed) -> Iterator[str]:
    """After a crash all is asked for again, but for tools and actions that are not idempotent.

    Past the limit on recoveries, only approvals are.
    """
    if not isinstance(seen.event, Recovered):
        return
    spec = seen.before.spec
    gives_up = spec.behaviour.tracks_recoveries and seen.before.recoveries >= spec.limits.recoveries
    for task in waiting(seen.before):
        safe = isinstance(task, AskApproval) or not gives_up
        if safe and isinstance(task, RunTool):
            safe = (tool := seen.tool(task.phase, task.name)) is not None and tool.idempotent
        elif safe and isinstance(task, RunAction):
            actions = seen.phase(task.phase).actions
            safe = any(each.name == task.name and each.idempotent for each in actions)
        if seen.effects.count(task) != safe:
            yield f"{task!r} was asked for again {seen.effects.count(task)} times."


def every_turn_has_one_outcome(seen: Observed) -> Iterator[str]:
    """Each event that asks for a turn is queued, then open, then ends or fails once, in order."""
    before, after = seen.before, seen.after
    owed = [before.progress.cause] if before.awaited else []
    owed += [queued.seq for queued in before.queue]
    if isinstance(seen.event, Start | UserSaid | AssistantSaid | Goto | Signal | Retry):
        owed += [] if before.ended else [after.seq]
    # A timer that has fired may have one turn, once no other waits.
    fired = {timer.fired for timer in before.timers if timer.fired and not timer.taken}
    fired |= {after.seq} if isinstance(seen.event, TimerFired) else set()
    for effect in seen.effects:
        if isinstance(effect, TurnEnded | TurnFailed | TurnParked):
            if not owed and effect.cause in fired:
                fired.remove(effect.cause)
                owed = [effect.cause]
            if owed[:1] != [effect.cause]:
                yield f"Turn {effect.cause} has an outcome, while those waiting are {owed}."
            owed = owed if isinstance(effect, TurnParked) else owed[1:]
    kept = [after.progress.cause] if after.awaited else []
    owed = owed or [cause for cause in kept if cause in fired]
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


class Recoveries:
    """No task is given to more workers in a row than the limit allows, or given up sooner."""

    name = "recoveries_are_bounded"

    def __init__(self) -> None:
        self.in_a_row = 0

    def __call__(self, seen: Observed) -> Iterator[str]:
        spec = seen.after.spec
        if isinstance(seen.event, Done | Failed):
            self.in_a_row = 0
        elif isinstance(seen.event, Recovered):
            self.in_a_row += spec.behaviour.tracks_recoveries
            for task in waiting(seen.before):
                if isinstance(task, AskApproval) or not getattr(task, "idempotent", True):
                    continue
                if (task in seen.effects) == (self.in_a_row > spec.limits.recoveries):
                    how = "asked for again" if task in seen.effects else "given up"
                    yield f"{task.id} was {how} at recovery {self.in_a_row}."


class LateAnswers:
    """The answer to a tool or action that was taken for lost is reported once, and does nothing."""

    name = "a_late_answer_only_informs"

    def __init__(self) -> None:
        self.lost: set[str] = set()

    def __call__(self, seen: Observed) -> Iterator[str]:
        before, after, event = seen.before, seen.after, seen.event
        if isinstance(event, Recovered):
            acts = [task for task in waiting(before) if isinstance(task, RunTool | RunAction)]
            self.lost.update(task.id for task in acts if task not in seen.effects)
        elif isinstance(event, Done | Failed) and seen.answered is None:
            if event.id not in self.lost:
                yield f"{event.id} was answered late, though it was not lost, or twice."
            self.lost.discard(event.id)
            if [type(effect) for effect in seen.effects] != [Persist, Mishap]:
                yield f"The late answer to {event.id} gave {seen.effects[1:]}, not one Mishap."
            for field in ("phase", "data", "locals", "spent"):
                if getattr(after, field) != getattr(before, field):
                    yield f"The late answer to {event.id} changed the {field}."
