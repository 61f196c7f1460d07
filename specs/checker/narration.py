"""A trace in words that need no knowledge of the kernel."""

from collections.abc import Iterator, Sequence

import msgspec

from turnstep.effects import (
    AskApproval,
    CallModel,
    Changes,
    Data,
    Decision,
    Ended,
    Entered,
    ModelReply,
    Patch,
    Problem,
    RunAction,
    RunGuard,
    RunHandler,
    RunTool,
    Say,
    Summarize,
    Task,
    ToolOutput,
    TurnFailed,
    Value,
)
from turnstep.kernel import (
    Done,
    Failed,
    Goto,
    Interrupt,
    Recovered,
    Retry,
    Signal,
    Start,
    State,
    Step,
    TimerFired,
    UserSaid,
    pending,
)
from turnstep.specs.checker.model.values import SOMETHING, WORDS
from turnstep.specs.judge import entries

_MOVES_SHOWN = 5
_OWN = " in the phase's own data"


class Line(Value, frozen=True):
    """`who` is User, Model, Tool, Code, Approver, App or Flow."""

    who: str
    what: str


def narrate(trace: Sequence[Step]) -> tuple[Line, ...]:
    lines: list[Line] = []
    for at, taken in enumerate(trace):
        before = trace[at - 1].state if at else None
        cause, consequences = list(_cause(taken, before)), list(_consequences(taken))
        # A move counts only once the new phase's code has run, but a reader looks for it first.
        if before and before.progress.stage in ("handle", "settle") and _opens_with_move(taken):
            cause.insert(0, consequences.pop(0))
        lines += cause + consequences
    return tuple(lines)


def _cause(taken: Step, before: State | None) -> Iterator[Line]:
    match event := taken.event:
        case Start():
            if event.data:
                yield Line("App", f"opens the conversation with {_values(event.data, 'as')}")
            if event.text is not None:
                yield Line("User", "opens the conversation with a message")
        case UserSaid():
            text = "a message" if event.text == WORDS else repr(event.text)
            early = " before the turn is over" if before and before.awaited else ""
            yield Line("User", f"writes {text}{early}")
        case Interrupt():
            yield Line("User", "interrupts")
        case Signal():
            data = f", with {_values(event.data, 'as')}" if event.data else ""
            yield Line("App", f"sends the signal {event.name}{data}")
        case Goto():
            yield Line("App", f"goes to {event.phase!r}")
        case TimerFired():
            yield Line("User", "says nothing, until a timer fires")
        case Retry():
            yield Line("App", "tries the turn again")
        case Recovered():
            yield Line("App", "crashes and restarts, and cannot tell if what was running worked")
        case Done() | Failed() if before is not None:
            task = next(task for task in pending(before) if task.id == event.id)
            yield from _answer(task, event) if isinstance(event, Done) else _failure(task, event)


def _answer(task: Task, event: Done) -> Iterator[Line]:
    match task, event.result:
        case CallModel(), ModelReply() as reply:
            yield Line("Model", _reply(reply))
        case Summarize(), _:
            yield Line("Model", "summarises the conversation")
        case AskApproval(name=name), Decision(approve=approve):
            yield Line("Approver", f"{'approves' if approve else 'denies'} {name}")
        case RunGuard(name=name), _:
            yield Line("Code", f"the guard of {name} lets it pass")
        case RunTool(name=name), ToolOutput() as output:
            deeds = ["succeeds", *_writes(output.state), *_writes(output.local, _OWN)]
            deeds += _writes(output.arrival, " in the next phase's own data")
            deeds += ["asks to go back"] if output.back else _asks(output.go)
            deeds += [f"begins {output.begin}"] if output.begin else []
            deeds += [f"finishes its task with {output.returned!r}"] if output.finish else []
            yield Line("Tool", f"{name} {_joined(deeds)}")
        case (RunHandler() | RunAction()) as code, Changes() as changes:
            deeds = [*_writes(changes.state), *_writes(changes.local, _OWN)]
            if deeds := deeds + _asks(changes.transition):
                yield Line("Code", f"{_code(code)} {_joined(deeds)}")


def _failure(task: Task, event: Failed) -> Iterator[Line]:
    problem = event.error if isinstance(event.error, Problem) else Problem("error", event.error)
    why = "" if problem.message == WORDS else f": {problem.message.rstrip('.')}"
    if isinstance(task, CallModel):
        yield Line("Model", "refuses the request" if problem.kind == "refused" else "is down")
    elif isinstance(task, RunTool):
        unsure = problem.kind in ("timeout", "unknown")
        how = "gives no answer, and may or may not have worked" if unsure else "fails"
        yield Line("Tool", f"{task.name} {how}{why}")
    elif isinstance(task, RunHandler | RunAction):
        yield Line("Code", f"{_code(task)} fails{why}")
    elif isinstance(task, Summarize):
        yield Line("Model", "fails to summarise the conversation")
    else:
        yield Line("App", f"fails to prepare or deliver the reply{why}")


def _consequences(taken: Step) -> Iterator[Line]:
    moves = 0
    for effect in taken.effects:
        match effect:
            case Entered(phase, source):
                moves += 1
                if moves <= _MOVES_SHOWN or not _repeats(taken):
                    where = "starts in" if source is None else f"moves from {source!r} to"
                    yield Line("Flow", f"{where} {phase!r}")
                elif moves == _MOVES_SHOWN + 1:
                    yield Line("Flow", "goes on like that, up to the turn's limit")
            case RunTool(name=name):
                yield Line("Tool", f"{name} runs")
            case Say(text=text, id=id) if (
                asked := taken.state.question
            ) and id == asked.confirmation.id:
                yield Line(
                    "Flow", "asks the user to confirm" if WORDS in text else f"asks {text!r}"
                )
            case TurnFailed(problem=problem):
                limit = ", at one of its limits" if problem.kind == "limit" else ""
                yield Line("Flow", f"gives up on the turn{limit}")
            case Ended():
                yield Line("Flow", "ends the conversation")


def _opens_with_move(taken: Step) -> bool:
    return any(isinstance(effect, Entered) for effect in taken.effects[:2])


def _repeats(taken: Step) -> bool:
    moves = entries(taken)
    return len(set(moves)) < len(moves)


def _reply(reply: ModelReply) -> str:
    if not reply.calls:
        return "replies" if reply.text else "answers with nothing"
    calls = [call.name + _arguments(call.arguments) for call in reply.calls]
    if len(calls) == 2 and calls[0] == calls[1]:
        return f"calls {calls[0]} twice at once"
    return f"calls {_joined(calls)}{' at once' if len(calls) > 1 else ''}"


def _arguments(text: str) -> str:
    """Nothing, if they are only the checker's stand-ins."""
    try:
        given = msgspec.json.decode(text, type=Data)
    except msgspec.DecodeError:
        return f" with {text}"
    shown = ", ".join([f"{name}={value!r}" for name, value in given.items()])
    return f"({shown})" if any(value != WORDS for value in given.values()) else ""


def _code(task: RunHandler | RunAction) -> str:
    what = f"action {task.name}" if isinstance(task, RunAction) else task.role.removeprefix("flow_")
    return f"the {what} of {task.phase!r}"


def _asks(target: str | None) -> list[str]:
    return [] if target is None else [f"asks to go to {target!r}"]


def _writes(patch: Patch | None, where: str = "") -> Iterator[str]:
    if patch is not None and patch.set:
        yield f"sets {_values(patch.set, 'to')}{where}"
    if patch is not None and patch.unset:
        yield f"clears {_joined(patch.unset)}{where}"


def _values(data: Data, link: str) -> str:
    return _joined([k if v == SOMETHING else f"{k} {link} {v!r}" for k, v in data.items()])


def _joined(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]
