"""The stages that move a conversation between phases: leave, enter, handle, settle, route."""

from turnstep.effects import Entered, HandlerRole, Problem, RunHandler
from turnstep.kernel import memory, queries, turns
from turnstep.kernel.conditions import holds
from turnstep.kernel.data import with_local
from turnstep.kernel.draft import Draft
from turnstep.kernel.parts import Moment, PhaseSpec
from turnstep.kernel.prompt import activated
from turnstep.kernel.state import Checkpoint, Due, Move, Queued


def leave(d: Draft) -> None:
    p, move = d.progress, d.progress.move
    assert move is not None
    p.move = None
    if problem := limit_on(d, move.target):
        turns.fail(d, problem, "speak")
        return
    p.transitions += 1
    p.handoffs += _is_handoff(d, move.target)
    p.checkpoint = Checkpoint(move, d.phase, d.data, d.locals, d.blocks, d.fills)
    p.stage = "enter"
    if d.phase is not None:
        source = d.spec.places[d.phase].phase
        declared = [block.name for block in source.blocks]
        d.blocks = tuple([block for block in d.blocks if block.name not in declared])
        _run(d, source, "on_exit")


def enter(d: Draft) -> None:
    p = d.progress
    assert p.checkpoint is not None
    move = p.checkpoint.move
    target = d.spec.places[move.target].phase
    if _is_handoff(d, target.name):
        d.blocks, d.fills = (), {}
    d.phase = target.name
    d.locals = with_local(d.locals, target.name, move.arrival)
    for block in target.blocks:
        d.blocks = activated(d.blocks, block)
    p.stage = "handle"
    _run(d, target, "on_enter")


def handle(d: Draft) -> None:
    p, here = d.progress, queries.place(d)
    if p.checkpoint is not None:
        p.stage = "settle"
    else:
        p.stage = "route" if here.phase.code or here.automatic else "speak"
    if here.phase.code:
        _run(d, here.phase, "handler")


def settle(d: Draft) -> None:
    """The transition has succeeded, so all that cannot be taken back happens now."""
    p, checkpoint = d.progress, d.progress.checkpoint
    assert checkpoint is not None
    p.checkpoint, p.aside = None, False
    source = None if checkpoint.phase is None else d.spec.places[checkpoint.phase].phase
    target = queries.place(d).phase
    d.effects.append(Entered(target.name, checkpoint.phase))
    d.user_spoke = False
    if d.queue and not p.quiet:  # A quiet start only makes way for the first message.
        d.queue = tuple([Queued(each.seq, each.event, early=True) for each in d.queue])
    d.returns = _returns(d, checkpoint, target)
    if target.actions or (source is not None and source.actions):
        p.due = _due(source, "exit") + _due(target, "enter")
        d.owed = tuple(dict.fromkeys(d.owed + _due(target, "turn_end")))
    if target.say is not None:
        d.unsaid = (*[name for name in d.unsaid if name != target.name], target.name)
    if target.final and not p.quiet:
        p.wants_reply = True
    p.stage = "act" if p.due else "route"
    memory.arrive(d, source, target, back=checkpoint.move.back)


def route(d: Draft) -> None:
    """Take the transition that was asked for, or else the first whose condition holds."""
    p = d.progress
    if p.move is None and (edges := queries.place(d).automatic) and not p.aside:
        data = queries.scope(d)
        for edge in edges:
            fires = edge.when is not None and holds(edge.when, data)
            # Conditions that chase each other stop at the limit. To fail there would fail
            # every later turn as well.
            if fires and not queries.awaits_user(d, edge) and not limit_on(d, edge.target):
                p.move = Move(edge.target)
                break
    p.stage = "speak" if p.move is None else "leave"


def roll_back(d: Draft, problem: Problem) -> None:
    """A handler or hook failed: undo the transition that it was part of, and fail the turn."""
    p, checkpoint = d.progress, d.progress.checkpoint
    if checkpoint is None:
        turns.fail(d, problem, "handle")
        return
    d.phase, d.data, d.locals = checkpoint.phase, checkpoint.data, checkpoint.locals
    d.blocks, d.fills = checkpoint.blocks, checkpoint.fills
    p.move = checkpoint.move
    turns.fail(d, problem, "leave")


def limit_on(d: Draft, target: str) -> Problem | None:
    """The limit that one more transition would pass."""
    p, limits = d.progress, d.spec.limits
    if p.transitions >= limits.transitions:
        return turns.over_limit("transitions", limits.transitions)
    if p.handoffs >= limits.handoffs and _is_handoff(d, target):
        return turns.over_limit("handoffs", limits.handoffs)
    return None


def _run(d: Draft, phase: PhaseSpec, role: HandlerRole) -> None:
    if role in phase.code:
        d.ask(RunHandler(d.next_id(), phase.name, role, phase.timeout))


def _is_handoff(d: Draft, target: str) -> bool:
    places = d.spec.places
    return d.phase is not None and places[d.phase].member is not places[target].member


def _returns(d: Draft, checkpoint: Checkpoint, target: PhaseSpec) -> tuple[str, ...]:
    if checkpoint.move.back:
        return d.returns[:-1]
    if not target.anywhere:
        return ()
    if checkpoint.phase is None or checkpoint.phase == target.name:
        return d.returns
    return (*d.returns, checkpoint.phase)[-d.spec.limits.digressions :]


def _due(phase: PhaseSpec | None, moment: Moment) -> tuple[Due, ...]:
    if phase is None:
        return ()
    return tuple([Due(phase.name, action.name) for action in phase.actions if action.at == moment])
