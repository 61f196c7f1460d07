"""Invariants of tool calls, and of the limits on a turn."""

from collections import Counter
from collections.abc import Iterator

from turnstep.effects import (
    AskApproval,
    CallModel,
    Cancel,
    Decision,
    Entered,
    ModelReply,
    Problem,
    Recorded,
    RunTool,
    ToolOutput,
    TurnEnded,
    TurnFailed,
)
from turnstep.kernel import Failed, State, ToolSpec
from turnstep.specs.invariants.observed import Observed


def each_call_gets_one_result(seen: Observed) -> Iterator[str]:
    """A reply's calls have ids of their own, and the next message is their results, in order."""
    unanswered = _open_calls(seen.before)
    for effect in seen.effects:
        if isinstance(effect, Recorded):
            answered = [result.call_id for result in effect.message.results]
            if answered != unanswered:
                yield f"The calls {unanswered} got results for {answered}."
            unanswered = [call.id for call in effect.message.calls]
            if len(set(unanswered)) < len(unanswered) or "" in unanswered:
                yield f"The calls {unanswered} do not each have an id."
        elif isinstance(effect, CallModel | Entered | TurnEnded | TurnFailed) and unanswered:
            yield f"The turn went on while the calls {unanswered} had no results."
    if unanswered != _open_calls(seen.after):
        yield f"The state has lost track of the calls {unanswered}."


def only_offered_tools_run(seen: Observed) -> Iterator[str]:
    """A tool starts only when a whole reply calls it, and that reply's request offered it."""
    asked, reply = seen.answered, seen.result
    for task in _started(seen):
        if isinstance(asked, AskApproval) and isinstance(task, RunTool):
            continue
        if not isinstance(asked, CallModel) or not isinstance(reply, ModelReply):
            yield f"{task.name} started without a reply from the model."
        elif all(tool.name != task.name for tool in asked.request.tools):
            yield f"{task.name} started, though it was not offered."
        elif reply.stop != "complete" or all(call.name != task.name for call in reply.calls):
            yield f"{task.name} started, though no whole reply called it."


def no_tool_runs_without_its_approval(seen: Observed) -> Iterator[str]:
    """A tool that needs approval runs once, on its own decision, with the approved arguments."""
    asked, decision, runs = seen.answered, seen.result, seen.new(RunTool)
    if isinstance(asked, AskApproval) and isinstance(decision, Decision) and decision.approve:
        arguments = asked.arguments if decision.arguments is None else decision.arguments
        approved = (asked.name, asked.call_id, arguments)
        if [(run.name, run.call_id, run.arguments) for run in runs] != [approved]:
            yield f"{approved} was approved, and {runs} ran."
        return
    for run in runs:
        if any(tool.approval for tool in _declared(seen, run.name)):
            yield f"{run.name} ran without approval."


def an_overwritten_write_is_told(seen: Observed) -> Iterator[str]:
    """Where two calls of one reply write the same key, the earlier one's result says so."""
    results = {each.call_id: each for message in seen.recorded for each in message.results}
    later: set[str] = set()
    for call in reversed(seen.before.progress.calls):
        output = seen.result if seen.answered and call.task == seen.answered.id else call.output
        result = results.get(call.id)
        if result and not result.is_error and isinstance(output, ToolOutput) and output.state:
            for key in later.intersection(output.state.set):
                if repr(key) not in result.content:
                    yield f"{call.name}'s {key!r} was overwritten, and its result does not say so."
            later.update(output.state.set, output.state.unset)


class OnceTools:
    """A `once` tool is refused while a call of it is open, has succeeded or may have."""

    name = "once_tools_run_once"

    def __init__(self) -> None:
        self.holders: dict[str, str] = {}  # by tool, the task that spent it

    def __call__(self, seen: Observed) -> Iterator[str]:
        freed = [cancel.id for cancel in seen.new(Cancel)]
        asked, event = seen.answered, seen.event
        if isinstance(asked, AskApproval):
            freed.append(asked.id)
        elif isinstance(asked, RunTool) and isinstance(event, Failed):
            error = event.error
            if not (isinstance(error, Problem) and error.kind in ("timeout", "unknown")):
                freed.append(asked.id)
        self.holders = {key: id for key, id in self.holders.items() if id not in freed}
        for task in _started(seen):
            if any(tool.once for tool in _declared(seen, task.name)):
                if task.name in self.holders:
                    yield f"{task.name} started again, after {self.holders[task.name]}."
                if task.id not in freed:
                    self.holders[task.name] = task.id


class TurnLimits:
    """A turn makes no more model calls, transitions and handoffs than its limits allow."""

    name = "turns_end_within_their_limits"

    def __init__(self) -> None:
        self.used: Counter[str] = Counter()

    def __call__(self, seen: Observed) -> Iterator[str]:
        for effect in seen.fresh:
            if isinstance(effect, TurnEnded | TurnFailed):
                self.used.clear()
            elif isinstance(effect, CallModel):
                self.used["model_calls"] += 1
            elif isinstance(effect, Entered):
                self.used["transitions"] += 1
                source, target = seen.phase(effect.source or effect.phase), seen.phase(effect.phase)
                self.used["handoffs"] += source.member != target.member
            for name, count in self.used.items():
                if count > getattr(seen.after.spec.limits, name):
                    yield f"The turn has used {count} {name}."


def _started(seen: Observed) -> list[RunTool | AskApproval]:
    return [effect for effect in seen.fresh if isinstance(effect, RunTool | AskApproval)]


def _open_calls(state: State) -> list[str]:
    return [call.id for message in state.progress.messages[-1:] for call in message.calls]


def _declared(seen: Observed, name: str) -> list[ToolSpec]:
    return [tool for tool in seen.phase(seen.before.phase).tools if tool.name == name]
