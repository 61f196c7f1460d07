"""Trying conversations on the real kernel, with no plan to follow.

This finds what a plan cannot act out, such as a turn that uses up its limits, and it tests
predicates, which may read anything. It tries only a sample of what can happen, and proves nothing.
"""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations_with_replacement
from random import Random
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from turnstep.effects import (
    AskApproval,
    CallModel,
    Changes,
    Data,
    Decision,
    ModelReply,
    Patch,
    RunAction,
    RunHandler,
    RunTool,
    Task,
    ToolCall,
    ToolOutput,
)
from turnstep.kernel import (
    Done,
    Event,
    Goto,
    Interrupt,
    Retry,
    Signal,
    Start,
    State,
    Step,
    TimerFired,
    UserSaid,
    queries,
)
from turnstep.kernel.spec.layout import Offer
from turnstep.specs.checker.choosing import Aim, Wanted, aims_at, arguments_for, runs_of
from turnstep.specs.checker.filling import a_yes, failure, plain_answer, with_promises
from turnstep.specs.checker.model import guesses, limits
from turnstep.specs.checker.model.examples import distinct
from turnstep.specs.checker.model.survey import MOVING_ROLES, Survey, signal_of, targets_of
from turnstep.specs.checker.model.values import ABSENT, WORDS
from turnstep.specs.checker.search import Budget
from turnstep.specs.checker.stepping import Stepper
from turnstep.specs.judge import Marks, follow
from turnstep.specs.rules import Watch

_MOST_PAIRED = 8
"""With more calls to choose from than this, they are tried only one at a time."""

_MOST_STEPS = 10_000
_WALK = 80
_DEEPEST = 40

Choice = tuple[Event, tuple[str, ...]]
"""An event, and the guesses that it rests on."""


class Found(NamedTuple):
    """A conversation. `marks` and `broken` are about the rule that is being watched, if one is."""

    trace: tuple[Step, ...] = ()
    guesses: tuple[str, ...] = ()
    marks: Marks = Marks()
    broken: bool = False


def explore(
    survey: Survey, stepper: Stepper, budget: Budget, watch: Watch | None = None
) -> Iterator[Found]:
    """The shortest first, going on only from those that end in a state of a new kind."""
    seen: set[Hashable] = set()
    frontier = deque([Found()])
    counts = limits.may_run_out(survey)
    steps = min(budget.limit // 2, _MOST_STEPS)
    while frontier:
        for found in _onward(frontier.popleft(), survey, stepper, watch):
            yield found
            if (steps := steps - 1) <= 0:
                return
            if (kind := (_kind_of(found.trace[-1].state, counts), found.marks)) not in seen:
                seen.add(kind)
                frontier.append(found)


def every_short_one(survey: Survey, stepper: Stepper, most: int) -> Iterator[list[Found]]:
    """All the conversations of one event, then of two, until there would be more than `most`."""
    level = [Found()]
    for _ in range(_DEEPEST):
        longer: list[Found] = []
        for found in level:
            longer += _onward(found, survey, stepper)
            if len(longer) > most:
                return
        yield (level := longer)


def walks(survey: Survey, stepper: Stepper, count: int) -> Iterator[Found]:
    """Each step of some long conversations, the same on every run. Half mostly just talk."""
    random = Random(0)
    for walk in range(count):
        found = Found()
        for _ in range(_WALK):
            if not (options := list(_choices(found, survey, stepper))):
                break
            choice = options[0] if walk % 2 and random.random() < 0.8 else random.choice(options)
            if longer := _extended(found, choice, stepper):
                yield (found := longer)


def _onward(
    found: Found, survey: Survey, stepper: Stepper, watch: Watch | None = None
) -> Iterator[Found]:
    for choice in _choices(found, survey, stepper, watch):
        if longer := _extended(found, choice, stepper, watch):
            yield longer


def _extended(
    found: Found, choice: Choice, stepper: Stepper, watch: Watch | None = None
) -> Found | None:
    event, guessed = choice
    if (taken := stepper.step(found.trace, event)) is None:
        return None
    marks, broken = found.marks, False
    if watch is not None:
        marks, broken = follow(watch, marks, stepper.end_of(found.trace), taken)
    return Found(
        (*found.trace, taken), tuple(dict.fromkeys(found.guesses + guessed)), marks, broken
    )


def _kind_of(state: State, counts_transitions: bool) -> Hashable:
    turn = state.progress
    return msgspec.json.encode(
        (
            (state.phase, state.ended, state.user_spoke, state.returns[-2:], sorted(state.spent)),
            (state.data, state.locals, [each.early for each in state.queue]),
            [(type(task).__name__, getattr(task, "role", "")) for task in state.awaited],
            [
                (c.name, c.arguments, c.proposed, c.output, c.passed, bool(c.task))
                for c in turn.calls
            ],
            (turn.stage, turn.retry_from, turn.move, turn.due, turn.aside, turn.wants_reply),
            [(timer.key, bool(timer.fired)) for timer in state.timers],
            (state.stack, state.question and state.question.confirmation.calls),
            (turn.transitions if counts_transitions else 0, turn.handoffs),
        ),
        order="sorted",
    )


def _choices(
    found: Found, survey: Survey, stepper: Stepper, watch: Watch | None = None
) -> Iterator[Choice]:
    """The most ordinary come first, and so win among conversations of one length."""
    state = stepper.end_of(found.trace)
    status = queries.status(state)
    if status == "new":
        for phase in (None, *survey.spec.starts_at):
            for data, guessed in _seeds(survey):
                yield Start(phase, data=data), guessed + guesses.start(phase)
        yield Start(text=WORDS), ()
    elif status == "idle":
        yield from _inputs(state, survey)
    elif status != "ended":
        task = state.awaited[0]
        yield from _answers(task, state, survey)
        if isinstance(task, CallModel):
            yield from ((Done(task.id, reply), ()) for reply in _replies(found, survey, watch))
        yield failure(task, "passing" if isinstance(task, CallModel) else "error"), ()
        if isinstance(task, RunTool):
            yield failure(task, "timeout"), ()
        if isinstance(task, CallModel):
            yield Interrupt(), ()
        if len(state.queue) < 2 and any(edge.requires_user_turn for edge in survey.spec.edges):
            yield UserSaid(WORDS), ()


def _inputs(state: State, survey: Survey) -> Iterator[Choice]:
    host = survey.book.host
    yield UserSaid(WORDS), ()
    if state.progress.retry_from:
        yield Retry(), ()
    if queries.confirmation(state) is not None:
        yield a_yes(state), ()
    layout = queries.layout(state)
    for name in survey.signals_in(layout):
        sent = guesses.signal(host, next(e for e in layout.edges if signal_of(e) == name))
        yield from ((Signal(name, data), sent + guessed) for data, guessed in _seeds(survey))
    yield from ((TimerFired(timer.id), ()) for timer in state.timers if not timer.fired)
    yield from ((Goto(phase), ()) for phase in host.goes_to)


def _seeds(survey: Survey) -> Iterator[tuple[Data, tuple[str, ...]]]:
    yield {}, ()
    guessed = guesses.seeds(survey.book.host)
    yield from ((p.set, guessed) for p in _patches(survey.host_keys, survey) if not p.unset)


def _answers(task: Task, state: State, survey: Survey) -> Iterator[Choice]:
    if not isinstance(task, RunTool | RunHandler | RunAction):
        yield plain_answer(task, state), ()
    if isinstance(task, AskApproval):
        yield Done(task.id, Decision(approve=False)), ()
    elif isinstance(task, RunTool | RunHandler | RunAction):
        subject, sets, results = _declarations(task, state, survey)
        tool = queries.layout(state).offers[task.name].tool if type(task) is RunTool else None
        for result, guessed in results:
            yield Done(task.id, replace(result, state=with_promises(state, tool, None))), guessed
            guessed += guesses.any_key(subject) if sets is None else ()
            for patch in _patches(survey.writable(sets), survey, sets or ()):
                kept = with_promises(state, tool, patch)
                yield Done(task.id, replace(result, state=kept)), guessed


def _replies(found: Found, survey: Survey, watch: Watch | None) -> Iterator[ModelReply]:
    """Each tool on offer, alone and in pairs."""
    calls = [
        ToolCall("", offer.schema.name, msgspec.json.encode(arguments).decode())
        for offer in queries.offers(found.trace[-1].state)
        for arguments in distinct(_arguments(offer, found.trace, survey, watch))
        if arguments is not None
    ]
    pairs = combinations_with_replacement(calls, 2) if len(calls) <= _MOST_PAIRED else ()
    return (ModelReply.of(*some) for some in (*zip(calls), *pairs))


def _arguments(
    offer: Offer, trace: Sequence[Step], survey: Survey, watch: Watch | None
) -> Iterator[Data | None]:
    """Those that would break the rule, the plainest, and others if a repeat would be refused."""
    if (tool := offer.tool) is None:
        yield {}
        return
    data = queries.scope_of(trace[-1].state, tool)
    wanted = Wanted(tool, offer.form, data, runs_of(tool.name, trace))
    if watch is not None and watch.trigger == ("started", tool.name):
        aimed = (arguments_for(survey, wanted._replace(aim=aim)) for aim in aims_at(watch))
        yield next((each for each in aimed if each is not None), None)
    yield (plain := arguments_for(survey, wanted))
    if plain and (tool.confirm or tool.once_per):
        other = wanted._replace(earlier=[*wanted.earlier, plain], aim=Aim(unlike=plain))
        yield arguments_for(survey, other)


def _declarations(
    task: RunTool | RunHandler | RunAction, state: State, survey: Survey
) -> tuple[str, tuple[str, ...] | None, Sequence[tuple[Changes | ToolOutput, tuple[str, ...]]]]:
    """What to call this code, what it may write, and each way in which it may move or stay."""
    layout = survey.spec.layouts[task.phase]
    phase = layout.phase
    if isinstance(task, RunAction):
        sets = next(action.sets for action in phase.actions if action.name == task.name)
        return guesses.code(phase, task.name), sets, [(Changes(), ())]
    if isinstance(task, RunHandler):
        subject = guesses.code(phase, task.role)
        roams = guesses.roams(subject) if phase.goes_to is None else ()
        targets = survey.handler_targets(phase) if task.role in MOVING_ROLES else ()
        moves = [(Changes(transition=target), roams) for target in targets]
        return subject, phase.sets, [(Changes(), ()), *moves]
    offer, subject = layout.offers[task.name], f"The tool {task.name}"
    assert offer.tool is not None
    outputs: list[tuple[ToolOutput, tuple[str, ...]]]
    outputs = [(ToolOutput(go=target), ()) for target in targets_of(offer)]
    outputs.append((ToolOutput(), guesses.stays(subject) if outputs else ()))
    if state.returns:
        outputs.append((ToolOutput(back=True), guesses.goes_back(subject)))
    return subject, offer.tool.sets, outputs


def _patches(keys: Sequence[str], survey: Survey, declared: Sequence[str] = ()) -> Iterator[Patch]:
    """Each key alone in each of its classes, and then all of them at once."""
    for key in keys:
        values = list(survey.values[key])
        if any(watch.trigger == ("changed", key) for watch in survey.book.watches):
            values.append(survey.other_value(key, values))  # It may change within its class.
        for value in (each for each in values if survey.can_store(key, each)):
            yield Patch(unset=(key,)) if value is ABSENT else Patch({key: value})
    together = {key: survey.values[key][1] for key in keys if len(survey.values[key]) > 1}
    if survey.book.predicates:  # A predicate may read a key that no condition does.
        together = dict.fromkeys(declared, True) | together
    if len(together) > 1 or together.keys() - keys:
        yield Patch(together)
