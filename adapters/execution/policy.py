"""Running the code that decides what may happen: guards, questions, judges and guardrails.

All of it fails closed. It may read the conversation's data and never write it, and a return value
of the wrong type is a failure, not a guess: a guardrail written as a predicate must not let a text
through by returning False.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, assert_never

from turnstep.adapters.authoring.callbacks import Function, a_kind, off_loop
from turnstep.adapters.authoring.contexts import ToolContext
from turnstep.adapters.authoring.data import encodable
from turnstep.adapters.authoring.tools.guards import CallInspector
from turnstep.adapters.authoring.tools.signatures import BadArguments, Signature
from turnstep.adapters.execution.failures import TaskFailure, found, gone, subject
from turnstep.adapters.execution.workspace import IsolatedWorkspace
from turnstep.effects import (
    CheckArguments,
    Checked,
    CheckOutput,
    CodeTask,
    Data,
    Decision,
    EffectResult,
    Parsed,
    RunGuard,
    RunGuardrail,
    RunJudge,
    Words,
    WriteQuestion,
)
from turnstep.kernel import Arg, ToolSpec
from turnstep.kernel.spec.conditions import comparisons

PolicyTask: TypeAlias = (
    CheckArguments | RunGuard | WriteQuestion | RunJudge | RunGuardrail | CheckOutput
)


async def run(task: PolicyTask, workspace: IsolatedWorkspace) -> EffectResult:
    code = workspace.site.code
    match task:
        case CheckArguments():
            return _check_arguments(task, workspace)
        case RunGuard():
            verdict = await _inspect(found(code.guards, task.name, task), task, workspace)
            if verdict is False:
                raise TaskFailure("declined", "")
            if verdict is not None and verdict is not True:
                raise _wrong(task, verdict, "Return nothing to pass, or raise Refuse(words).")
            return None
        case WriteQuestion():
            question = await _inspect(found(code.questions, task.name, task), task, workspace)
            if not isinstance(question, str):
                raise _wrong(task, question, "Return the question, or raise Refuse(words).")
            return Words(encodable(question))
        case RunJudge():
            return await _run_judge(task, workspace)
        case RunGuardrail():
            return await _run_guardrail(task, workspace)
        case CheckOutput():
            return _check_output(task, workspace)
        case _:
            assert_never(task)


def _check_arguments(task: CheckArguments, workspace: IsolatedWorkspace) -> Checked:
    signature = found(workspace.site.code.tools, task.name, task).signature
    try:
        arguments = signature.check(task.arguments)
        if mistakes := list(_unjudgeable(arguments, workspace.tool_spec, signature)):
            raise BadArguments.of(mistakes, signature.parameter_of)
    except BadArguments as error:
        raise TaskFailure("invalid", str(error)) from error
    return Checked(arguments)


def _unjudgeable(arguments: Data, tool: ToolSpec, signature: Signature) -> Iterator[str]:
    """What the function would get, and its policy would not see."""
    if isinstance(tool.confirm, str):  # A schema may allow more than a template can read back.
        unnamed = [name for name in arguments if name not in tool.parameters]
        yield from (f"{name[:64]}: no such argument" for name in unnamed)
    read = [test.key.name for test in comparisons(tool.allow) if isinstance(test.key, Arg)]
    # The function may have a default that the schema lacks, or that JSON cannot stand for.
    for name in dict.fromkeys([*read, *tool.once_per]):
        parameter = signature.parameter_of.get(name, name)
        if name not in arguments and signature.defaults().get(parameter) is not None:
            yield f"{name}: missing"


async def _inspect(
    inspector: CallInspector, task: RunGuard | WriteQuestion, workspace: IsolatedWorkspace
) -> Any:
    site, ctx = workspace.site, ToolContext(workspace)
    values = found(site.code.tools, task.name, task).signature.values(task.arguments)
    return await read_only(
        inspector.function, lambda: inspector(site.flow, ctx, values), task, workspace
    )


async def _run_judge(task: RunJudge, workspace: IsolatedWorkspace) -> Decision:
    judge, flow = workspace.site.code.judge, workspace.site.flow
    if judge is None:
        raise gone(task)
    verdict = await read_only(
        judge.function, lambda: judge(flow, task.question, task.answer), task, workspace
    )
    if not isinstance(verdict, bool):
        raise _wrong(task, verdict, "Return True or False.")
    return Decision(verdict)


async def _run_guardrail(task: RunGuardrail, workspace: IsolatedWorkspace) -> Words:
    """In a sub-flow, every flow above has its say too. The outermost stands nearest the user."""
    sites = [s for s in (workspace.site, *workspace.site.above) if task.role in s.code.guardrails]
    if not sites:
        raise gone(task)
    text = None
    for site in reversed(sites) if task.role == "flow_on_message" else sites:
        workspace.move_to(site)
        replacement = await _screen(task.text if text is None else text, task, workspace)
        text = text if replacement is None else replacement
    return Words(text)


async def _screen(text: str, task: RunGuardrail, workspace: IsolatedWorkspace) -> str | None:
    site, ctx = workspace.site, ToolContext(workspace)
    guardrail = site.code.guardrails[task.role]
    returned = await read_only(
        guardrail.function, lambda: guardrail(site.flow, ctx, text), task, workspace
    )
    if not isinstance(returned, str | None):
        raise _wrong(task, returned, "Return None to pass the text, or a string to replace it.")
    return None if returned is None else encodable(returned)


def _check_output(task: CheckOutput, workspace: IsolatedWorkspace) -> Parsed:
    if (shape := workspace.site.code.output) is None:
        raise gone(task)
    try:
        return Parsed(shape.check_text(task.text))
    except ValueError as error:
        raise TaskFailure("invalid", str(error)) from None


async def read_only(
    function: Function, call: Callable[[], Any], task: CodeTask, workspace: IsolatedWorkspace
) -> Any:
    returned = await off_loop(function, call)
    if keys := workspace.keys_written():
        raise TaskFailure(
            "error",
            f"{subject(task)} changed {keys[0]!r}, but it may only read the data. "
            "Write from a tool or a handler.",
        )
    return returned


def _wrong(task: PolicyTask, returned: object, advice: str) -> TaskFailure:
    return TaskFailure("error", f"{subject(task)} returned {a_kind(returned)}. {advice}")
