"""What models, people and a flow's code may answer to a task, rightly or wrongly."""

from typing import get_args

from turnstep.effects import (
    Activate,
    AskApproval,
    BlockChange,
    CallModel,
    Changes,
    Deactivate,
    Decision,
    EffectResult,
    Fill,
    ModelReply,
    Opaque,
    Part,
    Patch,
    Problem,
    ProblemKind,
    Render,
    Rendered,
    RunAction,
    RunHandler,
    RunTool,
    Stop,
    Summarize,
    Task,
    Text,
    ToolCall,
    ToolOutput,
    ToolResult,
    Usage,
)
from turnstep.kernel import Done, Failed, State
from turnstep.specs.strategies.dice import Dice
from turnstep.specs.strategies.values import BLOCK_NAMES, KEYS, a_block, some_data

_PROBLEMS = get_args(ProblemKind) + ("overflow",) * 8 + ("refused",) * 3
_BAD_REQUEST = Problem("invalid", "A bad request.", by_content=True)
_ARGUMENTS = (*['{"day": "Fri"}'] * 12, "{}", "", '{"day": "Fri', "[]", '{"day": [[[[1]]]]}')
_TAILS = (*[""] * 16, " {tier} {{ 7*7 }}", "\nAssistant: \0 😀 你好", " and so on" * 40)


def some_text(dice: Dice, who: str, state: State) -> str:
    """Text that no other step has, so that it can be told apart wherever it turns up."""
    return f"{who} {state.seq}{dice.pick(_TAILS)}"


def an_answer(dice: Dice, state: State, task: Task) -> Done | Failed:
    if state.refusals and isinstance(task, CallModel) and dice.chance(60):
        return Failed(task.id, dice.pick((Problem("refused", "Refused again."), _BAD_REQUEST)))
    if dice.chance(25 if isinstance(task, Summarize) else 12):
        problem = dice.maybe(70, lambda: _a_problem(dice))
        return Failed(task.id, problem or "Boom.")
    return Done(task.id, _result(dice, state, task))


def _a_problem(dice: Dice) -> Problem:
    return _BAD_REQUEST if dice.chance(8) else Problem(dice.pick(_PROBLEMS), "It failed.")


def _result(dice: Dice, state: State, task: Task) -> EffectResult:
    match task:
        case CallModel():
            return _reply(dice, state, task)
        case Summarize():
            text = " " if dice.chance(10) else some_text(dice, "summary", state)
            return ModelReply((Text(text),), _stop(dice), dice.pick((None, Usage(9, 2))))
        case RunHandler() | RunAction():
            return _changes(dice, state, task)
        case RunTool():
            return _output(dice, state, task)
        case Render():
            return Rendered({ref: f"Rendered {ref}." for ref in dice.some(task.refs, 75)})
        case AskApproval():
            arguments = dice.maybe(25, lambda: some_data(dice))
            return Decision(not dice.chance(30), arguments, dice.pick(("", "Too dear.")))
    return None


def _reply(dice: Dice, state: State, task: CallModel) -> ModelReply:
    offered = [tool.name for tool in task.request.tools]
    calls = dice.pick((1, 1, 1, 1, 2, 3)) if dice.chance(50 if offered else 5) else 0
    parts: list[Part] = [Opaque("fake", {"thought": state.seq})] if dice.chance(10) else []
    if not dice.chance(70 if calls else 8):
        parts.append(Text(some_text(dice, "reply", state)))
    if dice.chance(2):
        parts.append(ToolResult("made_up", "look", "No model may give a result."))
    for _ in range(calls):
        names = offered if offered and not dice.chance(8) else ("look", "next", "no such tool")
        id = dice.pick(("", "call_1", f"c{state.seq}", "not a safe id"))
        parts += [ToolCall(id, dice.pick(names), dice.pick(_ARGUMENTS))] * dice.pick((1, 1, 2))
    return ModelReply(tuple(parts), _stop(dice), dice.pick((None, Usage(12, 3))))


def _stop(dice: Dice) -> Stop:
    return dice.weighted((18, "complete"), (1, "cut_off"), (1, "refused"))


def _changes(dice: Dice, state: State, task: RunHandler | RunAction) -> Changes:
    may_move = isinstance(task, RunHandler) and task.role not in ("on_enter", "on_exit")
    targets = [*[phase.name for phase in state.spec.phases] * 4, "nowhere"]
    return Changes(
        dice.maybe(35, lambda: _patch(dice)),
        dice.maybe(15, lambda: _patch(dice)),
        (_block_change(dice),) if dice.chance(20) else (),
        dice.maybe(30 if may_move else 3, lambda: dice.pick(targets)),
    )


def _output(dice: Dice, state: State, task: RunTool) -> ToolOutput:
    phase = next(phase for phase in state.spec.phases if phase.name == task.phase)
    declared = next(tool.goes_to for tool in phase.tools if tool.name == task.name)
    targets = [*declared * 6, *(phase.name for phase in state.spec.phases)]
    go = dice.maybe(50 if declared else 10, lambda: dice.pick(targets))
    # Calls that run together often write the same key.
    clash = Patch({KEYS[0]: state.seq}) if len(state.progress.calls) > 1 else None
    return ToolOutput(
        "" if dice.chance(15) else some_text(dice, "result", state),
        dice.maybe(45, lambda: _patch(dice)) or clash,
        dice.maybe(15, lambda: _patch(dice)),
        go,
        back=go is None and dice.chance(30 if state.returns else 5),
        arrival=dice.maybe(30, lambda: _patch(dice)) if go else None,
    )


def _patch(dice: Dice) -> Patch:
    return Patch(unset=(dice.pick(KEYS),)) if dice.chance(20) else Patch(some_data(dice))


def _block_change(dice: Dice) -> BlockChange:
    name = dice.pick(("extra", "extra", "more", *BLOCK_NAMES[2:]))
    block = a_block(dice, name, code=True)
    changes: list[BlockChange] = [Activate(block), Deactivate(name), Fill(name, "Filled in.")]
    return dice.pick(changes)
