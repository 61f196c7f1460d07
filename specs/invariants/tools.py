"""Invariants of tool calls, and of the limits on a turn."""

from collections import Counter
from collections.abc import Iterator

from turnstep.effects import (
    AskApproval,
    CallModel,
    Cancel,
    CheckArguments,
    Checked,
    ConfirmationClosed,
    Data,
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
from turnstep.kernel import Failed, Recovered, State, Upgraded
from turnstep.specs.invariants.observed import Observed, settled_phase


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


def serial_calls_run_one_at_a_time(seen: Observed) -> Iterator[str]:
    """With `parallel_calls=False`, nothing is pending for two calls at once."""
    if len(seen.after.awaited) > 1 and not seen.member(seen.after.phase).parallel_calls:
        about_calls = [task.id for task in seen.after.awaited if hasattr(task, "arguments")]
        if len(about_calls) > 1:
            yield f"{about_calls} are pending together."


def own_data_keeps_to_its_keys(seen: Observed) -> Iterator[str]:
    """No key that `local_keys` leaves out appears in a phase's own data."""
    listed, before = seen.after.spec.local_keys, seen.before
    if listed is None or isinstance(seen.event, Upgraded) or before.progress.move:
        return
    had = (before.locals, before.progress.checkpoint.locals if before.progress.checkpoint else {})
    for phase, bag in seen.after.locals.items():
        if extra := set(bag).difference(
            listed, seen.after.spec.subflow_named, *(each.get(phase, ()) for each in had)
        ):
            yield f"The own data of {phase} has gained {sorted(extra)}."


def an_overwritten_write_is_told(seen: Observed) -> Iterator[str]:
    """Where two calls that ran together write one key, the earlier one's result says so."""
    results = {each.call_id: each for message in seen.recorded for each in message.results}
    later: set[str] = set()
    calls = seen.before.progress.calls
    if any(call.follows or call.arguments is not None for call in calls):
        return  # A call that waited for another has read what that one wrote.
    for call in reversed(calls):
        output = seen.result if seen.answered and call.task == seen.answered.id else call.output
        result = results.get(call.id)
        if result and not result.is_error and isinstance(output, ToolOutput) and output.state:
            for key in later.intersection(output.state.set):
                if repr(key) not in result.content:
                    yield f"{call.name}'s {key!r} was overwritten, and its result does not say so."
            later.update(output.state.set, output.state.unset)


class OfferedTools:
    """A tool starts only if a whole reply was offered it and calls it, or on a yes."""

    name = "only_offered_tools_run"

    def __init__(self) -> None:
        self.warranted: set[str] = set()  # by name, what the next message may call
        self.calls: set[tuple[str, str]] = set()  # the ids and names that may start
        self.asked_about: set[str] = set()

    def __call__(self, seen: Observed) -> Iterator[str]:
        asked, reply = seen.answered, seen.result
        if isinstance(asked, CallModel):
            is_whole = isinstance(reply, ModelReply) and reply.stop == "complete"
            called = reply.calls if isinstance(reply, ModelReply) and is_whole else ()
            self.warranted = {c.name for c in called} & {tool.name for tool in asked.request.tools}
        for effect in seen.fresh:
            if isinstance(effect, TurnEnded) and effect.confirmation is not None:
                self.asked_about = {call.name for call in effect.confirmation.calls}
            elif isinstance(effect, ConfirmationClosed) and effect.confirmed:
                self.warranted = self.asked_about
            elif isinstance(effect, Recorded) and (effect.message.calls or effect.message.results):
                made = effect.message.calls
                self.calls = {(call.id, call.name) for call in made if call.name in self.warranted}
                self.warranted = set()
            elif isinstance(effect, RunTool | AskApproval):
                if (effect.call_id, effect.name) not in self.calls:
                    yield f"{effect.name} started, though it was not both offered and called."
                if isinstance(effect, RunTool):
                    self.calls.discard((effect.call_id, effect.name))


class Approvals:
    """A tool that needs approval runs once, on its own decision, with the approved arguments.

    If it has a policy, they are checked again first, and the tool gets what that check gives.
    """

    name = "no_tool_runs_without_its_approval"

    def __init__(self) -> None:
        self.approved: dict[str, list[Data]] = {}  # by call id, the arguments that may run

    def __call__(self, seen: Observed) -> Iterator[str]:
        asked, result, runs = seen.answered, seen.result, seen.new(RunTool)
        if isinstance(asked, AskApproval) and isinstance(result, Decision) and result.approve:
            arguments = asked.arguments if result.arguments is None else result.arguments
            self.approved[asked.call_id] = [arguments]
            if _needs_nothing_else(seen, asked) and all(r.call_id != asked.call_id for r in runs):
                yield f"{asked.name} was approved, and did not run."
        elif isinstance(asked, CheckArguments) and isinstance(result, Checked):
            for spellings in self.approved.values():
                spellings += [result.arguments] if asked.arguments == spellings[0] else []
        for run in runs:
            tool = seen.tool(run.phase, run.name)
            if tool and tool.approval and run.arguments not in self.approved.pop(run.call_id, ()):
                yield f"{run.name} ran with {run.arguments}, which nobody approved."
        if any(message.results for message in seen.recorded):
            self.approved = {}


class OnceTools:
    """A `once` tool is refused while a call of it is open, has succeeded or may have."""

    name = "once_tools_run_once"

    def __init__(self) -> None:
        self.holders: dict[str, str] = {}  # by tool, the task that spent it
        self.tries = Tries()

    def __call__(self, seen: Observed) -> Iterator[str]:
        freed = [cancel.id for cancel in seen.new(Cancel)]
        asked, did_not_act = seen.answered, self.tries.did_not_act(seen)
        if asked is not None and (did_not_act or isinstance(asked, AskApproval)):
            freed.append(asked.id)
        self.holders = {key: id for key, id in self.holders.items() if id not in freed}
        for task in _started(seen):
            if (tool := seen.tool(seen.before.phase, task.name)) and tool.once:
                if task.name in self.holders:
                    yield f"{task.name} started again, after {self.holders[task.name]}."
                if task.id not in freed:
                    self.holders[task.name] = task.id


class TurnLimits:
    """A turn makes no more model calls, transitions and handoffs than its limits allow."""

    name = "turns_end_within_their_limits"

    def __init__(self) -> None:
        self.used: Counter[str] = Counter()
        self.flow: str | None = None  # the latest that was no sub-flow

    def __call__(self, seen: Observed) -> Iterator[str]:
        if isinstance(seen.event, Upgraded):
            self.flow = None
        elif (
            seen.before.phase and not (member := seen.member(settled_phase(seen.before))).is_subflow
        ):
            self.flow = member.name if settled_phase(seen.before) else None
        for effect in seen.fresh:
            if isinstance(effect, TurnEnded | TurnFailed):
                self.used.clear()
            elif isinstance(effect, CallModel):
                self.used["model_calls"] += 1
            elif isinstance(effect, Entered):
                self.used["transitions"] += 1
                if not (member := seen.member(effect.phase)).is_subflow:
                    self.used["handoffs"] += self.flow not in (None, member.name)
                    self.flow = member.name
            for name, count in self.used.items():
                if count > getattr(seen.after.spec.limits, name):
                    yield f"The turn has used {count} {name}."


class Tries:
    """Knows which tools were asked for again after a crash, and so may have acted before."""

    def __init__(self) -> None:
        self._repeated: set[str] = set()

    def did_not_act(self, seen: Observed) -> bool:
        """Whether this step shows that a tool did nothing, so that it may be called again."""
        answer = seen.event
        if isinstance(answer, Recovered) and seen.before.spec.behaviour.doubts_repeated_failure:
            self._repeated |= {each.id for each in seen.effects if isinstance(each, RunTool)}
            self._repeated -= {each.id for each in seen.new(RunTool)}
        if not (isinstance(answer, Failed) and isinstance(seen.answered, RunTool)):
            return False
        kind = answer.error.kind if isinstance(answer.error, Problem) else "error"
        return kind not in ("timeout", "unknown") and answer.id not in self._repeated


def _started(seen: Observed) -> list[RunTool | AskApproval]:
    return [effect for effect in seen.fresh if isinstance(effect, RunTool | AskApproval)]


def _open_calls(state: State) -> list[str]:
    return [call.id for message in state.progress.messages[-1:] for call in message.calls]


def _needs_nothing_else(seen: Observed, approval: AskApproval) -> bool:
    phase, tool = seen.before.phase, seen.tool(seen.before.phase, approval.name)
    has_edges = any(
        (edge.source, edge.on) == (phase, approval.name) for edge in seen.after.spec.edges
    )
    if seen.before.spec.behaviour.judges_calls_in_order and tool is not None:
        is_form = seen.form(phase, approval.name) is not None
        return not (tool.has_policy or tool.when is not None or has_edges or is_form)
    return True
