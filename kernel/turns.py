"""How a turn opens, and the two ways in which it is over."""

from turnstep.effects import Ended, Message, Problem, Text, TurnEnded, TurnFailed
from turnstep.kernel import memory, queries
from turnstep.kernel.draft import Draft
from turnstep.kernel.events import UserSaid
from turnstep.kernel.state import IDLE, Move, Stage, Work


def open_turn(
    d: Draft, stage: Stage, cause: int, message_id: str | None = None, wants_reply: bool = False
) -> Work:
    """Begin a turn at `stage`. One that failed before it is kept, and can no longer be retried."""
    failed = d.progress
    if failed.messages:
        if failed.move is not None and failed.messages[-1].results:
            # The last that the model read was that its tool had moved the conversation.
            words = f"[The move to {failed.move.target} failed at that point.]"
            failed.messages += (Message("user", (Text(words),), synthetic=True),)
        memory.commit(d, queries.place(d))
    p = d.progress = Work(stage, cause, message_id, wants_reply)
    if d.phase is None:
        move_to(p, failed.move.target if failed.move else d.spec.initial)
    return p


def move_to(p: Work, target: str) -> None:
    p.move, p.stage = Move(target), "leave"


def close(d: Draft) -> None:
    p, here = d.progress, queries.place(d)
    d.ended = here.phase.final and p.replied and p.ending != "interrupted"
    text, phase = "\n\n".join(p.said), here.phase.name
    d.effects.append(
        TurnEnded(p.cause, p.message_id, text, phase, d.turn, p.ending, p.usage, d.ended)
    )
    if p.messages:
        memory.commit(d, here)
    d.progress = IDLE
    if d.ended:
        _end(d, phase)


def fail(d: Draft, problem: Problem, retry_from: Stage) -> None:
    """End the turn without its reply, and keep what `Retry` needs to go on at `retry_from`."""
    p = d.progress
    d.effects.append(TurnFailed(p.cause, p.message_id, problem))
    # A narrowed view stays narrow. But hiding the whole history was a guess that only a reply
    # would have proved, so that stands only if the turn had no tries left to prove it with.
    floor = p.floor if problem.kind == "limit" or p.floor <= queries.history(d).end else 0
    d.progress = Work(
        message_id=p.message_id,
        wants_reply=p.wants_reply,
        messages=p.messages,
        left=p.left,
        move=p.move,
        quiet=p.quiet,
        replied=p.replied,
        reviewed=p.reviewed,
        retry_from=retry_from,
        floor=floor,
    )


def over_limit(name: str, limit: int) -> Problem:
    what = name.replace("_", " ")
    return Problem(
        "limit",
        f"The turn reached its limit of {limit} {what}. "
        f"Look for a loop in the flow, or raise Limits.{name}.",
    )


def _end(d: Draft, phase: str) -> None:
    for task in d.background:
        d.cancel(task)
    problem = Problem("invalid", "The conversation ended before this was taken up.")
    for queued in d.queue:
        message_id = queued.event.id if isinstance(queued.event, UserSaid) else None
        d.effects.append(TurnFailed(queued.seq, message_id, problem))
    d.queue = ()
    d.effects.append(Ended(phase))
