"""Routing the answer to an effect, and asking again for those that a crash has lost."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from turnstep.effects import (
    AskApproval,
    AskJudge,
    CallModel,
    Changes,
    CheckArguments,
    CheckFields,
    CheckOutput,
    Problem,
    Rejected,
    Render,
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
    WriteQuestion,
)
from turnstep.kernel import queries, wording
from turnstep.kernel.draft import Draft
from turnstep.kernel.events import Done, Failed, Recovered
from turnstep.kernel.memory import summaries
from turnstep.kernel.spec.limits import (
    result_fault,
)
from turnstep.kernel.turn import (
    consent,
    hooks,
    late_results,
    model,
    screening,
    speech,
    tools,
    vetting,
)
from turnstep.kernel.turn.data import expanded

_LOST = Problem("unknown", wording.WORKER_STOPPED)


_Handler = Callable[[Draft, Any, Any], None]


def _handlers(task: Task) -> tuple[_Handler, _Handler]:
    """What takes the task's result, and what takes its failure."""
    match task:
        case CallModel():
            return model.on_reply, model.on_model_failure
        case Render():
            return model.on_rendered, model.on_render_failure
        case RunHandler():
            return hooks.on_handled, hooks.on_handler_failure
        case RunAction():
            return hooks.on_acted, hooks.on_action_failure
        case RunTool():
            return tools.on_output, tools.on_tool_failure
        case AskApproval():
            return tools.on_decision, tools.on_approval_failure
        case CheckArguments():
            return tools.on_checked, tools.on_check_failure
        case CheckFields():
            return tools.on_fields_checked, tools.on_fields_failure
        case RunGuard():
            return tools.on_guarded, tools.on_check_failure
        case WriteQuestion():
            return tools.on_question, tools.on_check_failure
        case AskJudge():
            return consent.on_judges_reply, consent.on_judge_failure
        case RunJudge():
            return consent.on_verdict, consent.on_judge_failure
        case RunGuardrail() if task.call_id:
            return tools.on_question_vetted, tools.on_check_failure
        case RunGuardrail(role="on_message" | "flow_on_message"):
            return screening.on_screened, screening.on_screen_failure
        case RunGuardrail():
            return vetting.on_vetted, vetting.on_vet_failure
        case CheckOutput():
            return vetting.on_parsed, vetting.on_parse_failure
        case Summarize():
            return summaries.on_summary, summaries.on_failure
        case Say():
            return speech.on_delivered, speech.on_undelivered


def done(d: Draft, event: Done) -> Rejected | None:
    task, result = _claim(d, event.id), event.result
    if task is None:
        return late_results.take(d, event)
    if not isinstance(result, task.result_type):
        asked, got = task.result_type.__name__, type(result).__name__
        return Rejected("invalid", f"Answer {type(task).__name__} with {asked}, not {got}.")
    if fault := result_fault(result, d.spec.limits):
        return Rejected("invalid", fault)
    if type(result) is Changes or type(result) is ToolOutput:
        assert isinstance(task, RunHandler | RunAction | RunTool)
        try:
            state = expanded(result.state, d.data)
            local = expanded(result.local, queries.local(d, task.phase))
        except LookupError as error:
            return Rejected("invalid", wording.bad_splice(str(error.args[0])))
        result = replace(result, state=state, local=local)
    _handlers(task)[0](d, task, result)
    return None


def failed(d: Draft, event: Failed) -> Rejected | None:
    task, error = _claim(d, event.id), event.error
    if task is None:
        return late_results.take(d, event)
    _handlers(task)[1](d, task, Problem("error", error) if isinstance(error, str) else error)
    return None


def recover(d: Draft, event: Recovered) -> Rejected | None:
    """Ask again for all that is safe to repeat. The rest has an unknown outcome.

    A task may be what kills its workers, so after `Limits.recoveries` nothing is asked for again.
    """
    tasks = queries.pending(d)
    if not tasks:
        return Rejected("stale", "Nothing is pending, so there is nothing to recover.")
    lost: list[Task] = [t for t in tasks if isinstance(t, RunTool | RunAction) and not t.idempotent]
    problem = _LOST
    if d.spec.behaviour.tracks_recoveries:
        d.recoveries += 1
        if d.recoveries > d.spec.limits.recoveries:
            lost = [task for task in tasks if not isinstance(task, AskApproval)]
            problem = Problem("unknown", wording.workers_stopped(d.recoveries))
        for task in lost:
            if isinstance(task, RunTool | RunAction):
                late_results.write_off(d, task)
    for task in (task for task in tasks if task not in lost):
        d.effects.append(task)
        if isinstance(task, RunTool):
            tools.on_repeat(d, task)
    for task in lost:
        d.forget(task)
        _handlers(task)[1](d, task, problem)
    if problem is not _LOST and d.progress.retry_from:
        d.progress.retry_from = ""  # A client that sends again would kill more workers.
    return None


def _claim(d: Draft, id: str) -> Task | None:
    """The one check of an answer's id. The task is no longer pending afterwards."""
    awaited, d.recoveries = d.awaited, 0
    if len(awaited) == 1 and awaited[0].id == id:
        d.awaited = ()
        return awaited[0]
    for task in queries.pending(d):
        if task.id == id:
            d.forget(task)
            return task
    return None
