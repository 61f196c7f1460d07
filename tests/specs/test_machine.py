"""The stateful test, and evidence that its runs reach what they should."""

from collections import Counter
from typing import get_args

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import run_state_machine_as_test
from msgspec.structs import replace
from returns.result import Success

from tests.kernel.chat import flow, phase, tool
from turnstep.effects import Ending, Notice, Rejected, RejectionCode, Task
from turnstep.kernel import Event, initial_state, step, validate
from turnstep.specs.invariants import Audit, InvariantError
from turnstep.specs.machine import KernelMachine
from turnstep.specs.strategies import conversations, flows

SEEDED = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def features(before, event, after, effects):
    """What a step shows to have happened."""
    yield from (type(effect).__name__ for effect in effects)
    if isinstance(effects[0], Rejected):
        yield effects[0].code
        return
    yield type(event).__name__
    yield from (getattr(effect, "ending", getattr(effect, "role", "")) for effect in effects)
    histories, progress = after.histories.values(), after.progress
    states = {
        "a queue": after.queue,
        "an early message": any(queued.early for queued in after.queue),
        "a digression": after.returns,
        "a spent tool": after.spent,
        "a renamed flow": before.spec.name != after.spec.name,
        "an overwritten write": any("overwrote" in str(each) for each in progress.messages[-1:]),
        "an off-topic answer": progress.aside,
        "an overflow": progress.floor,
        "a turn across memories": progress.left,
        "a rollback": before.progress.checkpoint and progress.retry_from,
        "a handoff": len({(state.phase or "")[:5] for state in (before, after)} & TEAM) == 2,
        "a summary": any(history.summary for history in histories),
        "a kept first message": any(history.first for history in histories),
        "a backlog": any(history.shown > history.start for history in histories),
    }
    yield from (name for name, reached in states.items() if reached)


TEAM = {"front", "back."}
EXPECTED = {
    *(kind.__name__ for union in (Event, Task, Notice) for kind in get_args(union)),
    *get_args(RejectionCode),
    *get_args(Ending),
    *("handler", "on_enter", "on_exit", "after_reply", "flow_after_reply"),
    *("a queue", "a digression", "a spent tool", "an off-topic answer", "an overflow"),
    *("a turn across memories", "a rollback", "a handoff"),
    *("a renamed flow", "an overwritten write", "an early message"),
    *("a summary", "a kept first message", "a backlog"),
}


def test_every_invariant_holds_and_the_runs_reach_every_feature(monkeypatch):
    reached = Counter()

    class Counting(Audit):
        def step(self, event):
            before = self.state
            effects = super().step(event)
            reached.update(features(before, event, self.state, effects))
            return effects

    monkeypatch.setattr("turnstep.specs.machine.Audit", Counting)
    run_state_machine_as_test(
        KernelMachine, settings=settings(SEEDED, max_examples=90, stateful_step_count=70)
    )
    assert EXPECTED - set(reached) == set()


def test_the_machine_finds_a_planted_fault():
    def skips_approvals(state, event):
        """A broken reducer, which takes each decision for a yes."""
        if hasattr(getattr(event, "result", None), "approve"):
            after, effects = step(state, replace(event, result=replace(event.result, approve=True)))
            if not isinstance(effects[0], Rejected):
                return after, (replace(effects[0], event=event), *effects[1:])
        return step(state, event)

    class Broken(KernelMachine):
        specs = st.just(flow(phase("a", tools=[tool("pay", approval=True)])))
        reducer = staticmethod(skips_approvals)

    unshrunk = settings(SEEDED, phases=[Phase.generate], report_multiple_bugs=False)
    with pytest.raises(InvariantError, match="no_tool_runs_without_its_approval"):
        run_state_machine_as_test(Broken, settings=unshrunk)


@given(flows())
@settings(SEEDED, max_examples=50)
def test_generated_flows_are_sound(spec):
    assert validate(spec) == Success(spec)


@given(conversations(flow(), length=12, hostile=False))
@settings(SEEDED, max_examples=20)
def test_a_conversation_that_is_not_hostile_starts_and_answers_only_what_is_pending(events):
    state = initial_state(flow())
    for event in events:
        assert getattr(event, "result", None) is None or event.id == state.awaited[0].id
        state, _ = step(state, event)
        assert state.seq
