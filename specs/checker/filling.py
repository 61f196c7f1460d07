"""What a plan leaves open, but for arguments: promised keys, and plain answers."""

from typing import assert_never

from turnstep.effects import (
    AskApproval,
    AskJudge,
    CallModel,
    Changes,
    CheckArguments,
    Checked,
    CheckFields,
    CheckOutput,
    Data,
    Decision,
    EffectResult,
    ModelReply,
    Parsed,
    Patch,
    Problem,
    Render,
    Rendered,
    RunAction,
    RunGuard,
    RunGuardrail,
    RunHandler,
    RunJudge,
    RunTool,
    Say,
    Summarize,
    Task,
    ToolOutput,
    Words,
    WriteQuestion,
)
from turnstep.effects.problems import ProblemKind
from turnstep.kernel import Done, Event, Failed, State, ToolSpec, UserSaid, queries
from turnstep.specs.checker.model.examples import Domain
from turnstep.specs.checker.model.values import SOMETHING, WORDS


def with_promises(state: State, tool: ToolSpec | None, patch: Patch | None) -> Patch | None:
    """The patch, which also sets each key that the tool ensures and that is not set already."""
    patch, root = patch or Patch(), state.spec.state_schema or {}
    for key in tool.ensures if tool else ():
        if patch.set.get(key, state.data.get(key)) is None:
            schema = root.get("properties", {}).get(key)
            values = Domain(schema, root).examples if schema else ()
            value = next((each for each in values if each is not None), SOMETHING)
            patch = Patch(patch.set | {key: value}, tuple([k for k in patch.unset if k != key]))
    return patch if patch.set or patch.unset else None


def a_yes(state: State) -> Event:
    """The user's yes to the open question: a listed word, or else a button."""
    question, consent = queries.confirmation(state), queries.layout(state).member.consent
    if question is None:
        return UserSaid(WORDS)
    if words := [word for word in consent.yes if word.isalpha() and word not in consent.no]:
        return UserSaid(words[0])
    return UserSaid("Yes", answers=question.id, confirms=True)


def failure(task: Task, kind: ProblemKind) -> Event:
    return Failed(task.id, Problem(kind, WORDS))


def plain_answer(task: Task, state: State) -> Event:
    """The answer by which the least happens: the model talks, checks pass, and code idles."""
    return Done(task.id, _plain_result(task, state))


def _defaults_left_out(tool: ToolSpec | None, arguments: Data) -> Data:
    properties = tool.schema.parameters.get("properties", {}) if tool else {}
    left_out = {k: v for k, v in properties.items() if k not in arguments and isinstance(v, dict)}
    return {name: schema["default"] for name, schema in left_out.items() if "default" in schema}


def _plain_result(task: Task, state: State) -> EffectResult:
    match task:
        case CallModel() | Summarize() | AskJudge():
            return ModelReply.of(WORDS)
        case AskApproval() | RunJudge():
            return Decision(approve=isinstance(task, AskApproval))
        case RunTool():
            tool = queries.layout(state).offers[task.name].tool
            return ToolOutput(state=with_promises(state, tool, None))
        case RunHandler() | RunAction():
            return Changes()
        case Render():
            return Rendered()
        case CheckArguments():
            tool = queries.layout(state).offers[task.name].tool
            return Checked(task.arguments | _defaults_left_out(tool, task.arguments))
        case CheckFields():
            return Checked(task.arguments)
        case WriteQuestion():
            return Words(WORDS)
        case RunGuardrail():
            return Words()
        case CheckOutput():
            return Parsed()
        case RunGuard() | Say():
            return None
        case _:
            assert_never(task)
