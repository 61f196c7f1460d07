"""A Hypothesis state machine that runs a flow's own code against a random user and model."""

import asyncio
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any, ClassVar, NoReturn

import msgspec
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from turnstep.adapters.execution.code import Program, program_of
from turnstep.effects import (
    AskApproval,
    AskJudge,
    CallModel,
    CodeTask,
    Decision,
    Mishap,
    ModelReply,
    Problem,
    Rejected,
    Render,
    RunAction,
    RunHandler,
    RunTool,
    Summarize,
    Task,
    ToolCall,
    TurnFailed,
)
from turnstep.kernel import (
    Done,
    Event,
    Failed,
    FlowSpec,
    Goto,
    Interrupt,
    Recovered,
    Retry,
    Signal,
    Start,
    Step,
    TimerFired,
    UserSaid,
    pending,
    queries,
    step,
    wording,
)
from turnstep.specs.arguments import arguments, texts
from turnstep.specs.checker import Finding
from turnstep.specs.checker.explaining import problem_with
from turnstep.specs.checker.filling import a_yes
from turnstep.specs.checker.model.survey import signal_of
from turnstep.specs.checker.model.values import WORDS
from turnstep.specs.checker.stepping import KERNEL, KERNEL_FIX
from turnstep.specs.invariants.audit import violations
from turnstep.specs.invariants.observed import Observed
from turnstep.specs.judge import Judge, facts_of
from turnstep.specs.rulebook import Rulebook
from turnstep.specs.rules import Fact, Rule

CODE_WORKS = "handlers do not raise, and all code keeps to its declarations"

_Options = dict[str, tuple[int, Callable[[], Event]]]
"""What may happen next, by name, with its weight. Shrinking prefers the first."""


def flow_machine(
    flow: object,
    rules: Iterable[Rule] = (),
    *,
    tools: Mapping[str, Callable[..., Any]] | None = None,
    deps: Any = None,
    state: Any = None,
    words: Sequence[str] = (),
) -> type[RuleBasedStateMachine]:
    """A stateful test of a flow: `TestBooking = flow_machine(booking, RULES).TestCase`.

    Handlers, actions and tools really run, but for the `tools` that are given stand-ins. `deps`
    and the seed `state` are values, or strategies that give each conversation its own. `words` are
    texts worth trying in messages and arguments, such as an order number that exists.

    A `TestCase` that passes warns of each phase that it never entered, and of each tool that never
    succeeded.
    """
    program = program_of(flow).with_tools(tools or {})
    book = Rulebook.of(program.spec, rules)

    class Machine(_FlowMachine):
        setup = _Setup(
            program, book, _strategy(deps), _strategy({} if state is None else state), tuple(words)
        )

    Machine.__name__ = Machine.__qualname__ = "FlowMachine"
    # A flow's code takes as long as it takes.
    Machine.TestCase.settings = settings(deadline=None, suppress_health_check=list(HealthCheck))
    _warn_of_gaps(Machine.TestCase, program.spec, Machine.setup.seen)
    return Machine


def _warn_of_gaps(case: Any, spec: FlowSpec, seen: set[Fact]) -> None:
    """A machine lasts for one conversation, so only its test case knows when a run is over."""
    run_test = case.runTest

    @wraps(run_test)
    def run_and_warn(self: object) -> None:
        seen.clear()
        run_test(self)
        if untested := _untested(spec, seen):
            warnings.warn(untested, stacklevel=1)

    case.runTest = run_and_warn


@dataclass(frozen=True)
class _Setup:
    program: Program
    book: Rulebook
    deps: st.SearchStrategy[Any]
    seeds: st.SearchStrategy[Any]
    words: tuple[str, ...]
    seen: set[Fact] = field(default_factory=set)  # in all of a run's conversations


class _FlowMachine(RuleBasedStateMachine):
    setup: ClassVar[_Setup]

    def __init__(self) -> None:
        super().__init__()
        self.loop = asyncio.new_event_loop()
        self.judge = Judge(self.setup.program.spec, self.setup.book)

    def teardown(self) -> None:
        self.loop.close()

    @initialize(data=st.data())
    def start(self, data: st.DataObject) -> None:
        self.draw = data.draw
        self.code = self.setup.program.bind("test", self.draw(self.setup.deps, label="deps"))
        seed = self.draw(self.setup.seeds, label="state")
        phase = self.loop.run_until_complete(self.code.start_phase(seed))
        if rejected := self._take(Start(phase, data=seed, nonce="test")):
            raise AssertionError(f"The conversation cannot start. {rejected.reason}")
        self._run_code()

    # One rule that picks among what fits gets much deeper than many that mostly do not apply.
    @rule()
    def go_on(self) -> None:
        if self.judge.state.ended:
            return
        options = self._options()
        self._take(options[self.draw(st.sampled_from(_weighted(options)), label="next")][1]())
        self._run_code()

    def _options(self) -> _Options:
        state, host = self.judge.state, self.setup.book.host
        options: _Options = {}
        for task in pending(state):
            options |= self._answers(task)
        options["the user writes"] = (1 if state.awaited else 8, self._message)
        for timer in (timer for timer in state.timers if not timer.fired):
            options[f"the timer {timer.id} fires"] = (2, partial(TimerFired, timer.id))
        if state.awaited:
            return options | {"the user interrupts": (1, Interrupt)}
        if state.progress.retry_from:
            options["the app retries"] = (4, Retry)
        if queries.confirmation(state) is not None:
            options["the user says yes"] = (20, partial(a_yes, state))
        for name in filter(None, map(signal_of, queries.layout(state).edges)):
            if host.signals is None or name in host.signals:
                options[f"the app signals {name}"] = (1, partial(Signal, name))
        for phase in host.goes_to:
            options[f"the app goes to {phase}"] = (1, partial(Goto, phase))
        return options

    def _answers(self, task: Task) -> _Options:
        fails = partial(Failed, task.id, Problem("passing", WORDS))
        if isinstance(task, AskApproval):
            return {
                f"approve {task.call_id}": (6, partial(Done, task.id, Decision(True))),
                f"deny {task.call_id}": (2, partial(Done, task.id, Decision(False))),
            }
        if isinstance(task, AskJudge):
            return {
                f"the judge says {word}": (3, partial(Done, task.id, ModelReply.of(word)))
                for word in ("NO", wording.JUDGE_YES)
            }
        if isinstance(task, Summarize):
            summary = partial(Done, task.id, ModelReply.of("A summary."))
            return {"a summary comes": (3, summary), "a summary fails": (1, fails)}
        if not isinstance(task, CallModel):
            return {"the reply is delivered": (8, partial(Done, task.id))}
        options: _Options = {"the model replies": (5, partial(self._reply, task))}
        if task.request.tools:
            options["the model calls a tool"] = (14, partial(self._calls, task, 1))
            options["the model calls two"] = (3, partial(self._calls, task, 2))
        return options | {"the model is down": (1, fails)}

    def _text(self) -> str:
        text = self.draw(texts(self.setup.words, 1), label="text")
        return text if text.strip() else "Hello"

    def _message(self) -> Event:
        return UserSaid(self._text())

    def _reply(self, task: CallModel) -> Event:
        return Done(task.id, ModelReply.of(self._text()))

    def _calls(self, task: CallModel, count: int) -> Event:
        schemas, calls = {tool.name: tool.parameters for tool in task.request.tools}, []
        for _ in range(count):
            name = self.draw(st.sampled_from(list(schemas)), label="tool")
            values = self.draw(arguments(schemas[name], self.setup.words), label="arguments")
            calls.append(ToolCall("", name, msgspec.json.encode(values).decode()))
        return Done(task.id, ModelReply.of(*calls))

    def _run_code(self) -> None:
        """Run all the code that is waited for. The worker may die before it records a result."""
        while tasks := [task for task in self.judge.state.awaited if isinstance(task, CodeTask)]:
            task = tasks[0]
            cause = self.judge.state.progress.cause
            answer = self.loop.run_until_complete(self.code.run(task, self.judge.state))
            acts = isinstance(task, RunTool | RunAction)
            if acts and self.draw(st.sampled_from([False] * 11 + [True]), label="crash"):
                self._take(Recovered())
                continue
            self._take(answer)
            if fault := _fault_of_code(task, self.judge.trace[-1], cause):
                fix = "Mend that code, or its declarations."
                self._fail(CODE_WORKS, fault, fix, isinstance(answer, Failed))

    def _take(self, event: Event) -> Rejected | None:
        before = self.judge.state
        taken = Step(event, *step(before, event))
        if isinstance(first := taken.effects[0], Rejected):
            return first
        self.setup.seen.update(fact for fact, _ in facts_of(before, taken))
        for broken in self.judge.see(taken):
            self._fail(broken.statement, problem_with(broken, self.judge.trace), "")
        for violation in violations(Observed(before, event, taken.state, taken.effects)):
            self._fail(KERNEL, str(violation), KERNEL_FIX)
        return None

    def _fail(self, rule: str, problem: str, fix: str, raised: bool = False) -> NoReturn:
        finding = Finding(rule, problem, fix, tuple(self.judge.trace))
        raise AssertionError(finding.text()) from self.code.last_error if raised else None


def _fault_of_code(task: CodeTask, taken: Step, cause: int) -> str | None:
    """A tool or an action may raise, as a service may be down. The conversation expects that."""
    if isinstance(taken.event, Failed) and isinstance(task, RunHandler | Render):
        error = taken.event.error
        return f"Code of phase {task.phase!r} failed. {getattr(error, 'message', error)}"
    for effect in taken.effects:
        if isinstance(effect, Mishap) and effect.problem.kind == "invalid":
            return f"{effect.what}: {effect.problem.message}"
        if isinstance(effect, TurnFailed) and (effect.cause, effect.problem.kind) == (
            cause,
            "invalid",
        ):
            return effect.problem.message
    return None


def _untested(spec: FlowSpec, seen: set[Fact]) -> str:
    """What a run never got to and what may get it there, or "" if there is nothing."""
    tools = dict.fromkeys(tool.name for tool in spec.tools)
    gaps = []
    if phases := [name for name in spec.layouts if Fact("entered", name) not in seen]:
        gaps.append(f"never entered these phases: {', '.join(phases)}")
    if idle := [name for name in tools if Fact("succeeded", name) not in seen]:
        gaps.append(f"never saw these tools succeed: {', '.join(idle)}")
    if not gaps:
        return ""
    return (
        f"The test of flow {spec.name!r} {', and '.join(gaps)}. Give flow_machine the words=, "
        "state= or stand-in tools= that open the way, or raise the test's max_examples."
    )


def _weighted(options: _Options) -> list[str]:
    return [name for name, (weight, _) in options.items() for _ in range(weight)]


def _strategy(given: Any) -> st.SearchStrategy[Any]:
    return given if isinstance(given, st.SearchStrategy) else st.just(given)
