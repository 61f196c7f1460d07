"""Invariants of the rules on a call: its conditions, its checks and `once_per`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import product

from turnstep.effects import (
    AskApproval,
    CheckArguments,
    Checked,
    Data,
    Json,
    Recorded,
    RunGuard,
    RunTool,
)
from turnstep.kernel import Done, Signal
from turnstep.kernel.spec.conditions import describe
from turnstep.specs.invariants.batches import Batches
from turnstep.specs.invariants.conditions import holds, with_numbers
from turnstep.specs.invariants.contracts import is_open
from turnstep.specs.invariants.observed import Observed
from turnstep.specs.invariants.tools import Tries

_INSTANT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(Z|[+-]\d\d:\d\d)")


class Conditions:
    """`when`, `allow` and a guard of its edges hold on what the calls before a call leave."""

    name = "no_tool_starts_against_its_conditions"

    def __init__(self) -> None:
        self.batches = Batches()

    def __call__(self, seen: Observed) -> Iterator[str]:
        for run in [run for batch in self.batches.follow(seen) for run in batch.runs]:
            task, tool = run.task, run.tool
            arguments = with_numbers(task.arguments, tool.decimals)
            for condition, given in ((tool.when, None), (tool.allow, arguments)):
                if condition is not None and not holds(condition, run.scope, given):
                    yield (
                        f"{task.name} started with {task.arguments} on {run.scope}, "
                        f"and needs that {describe(condition)}."
                    )
            edges = [
                e for e in seen.after.spec.edges if (e.source, e.on) == (task.phase, task.name)
            ]
            if edges and not any(is_open(edge, run.phase_scope, spoke=True) for edge in edges):
                yield f"{task.name} started on {run.scope}, where each of its edges is shut."


class Writes:
    """A reply's calls leave the data as if they ran in order, and keep to `ensures`."""

    name = "writes_apply_in_call_order"

    def __init__(self) -> None:
        self.batches = Batches()

    def __call__(self, seen: Observed) -> Iterator[str]:
        for batch in self.batches.follow(seen):
            for run in batch.runs:
                left = run.left
                if left is not None and any(left.get(key) is None for key in run.tool.ensures):
                    yield f"{run.task.name} succeeded, and left one of {run.tool.ensures} unset."
            # A signal that the same step takes up writes too.
            events = (seen.event, *(queued.event for queued in seen.before.queue))
            if seen.after.data != batch.data and not any(isinstance(e, Signal) for e in events):
                yield f"The data is {seen.after.data}, and the calls make it {batch.data}."


class Checks:
    """A tool with a policy gets arguments that were checked, and guarded, since it last waited."""

    name = "no_tool_runs_without_its_checks"

    def __init__(self) -> None:
        self.passed: list[tuple[type, str, Data]] = []

    def __call__(self, seen: Observed) -> Iterator[str]:
        asked, result = seen.answered, seen.result
        if isinstance(asked, CheckArguments) and isinstance(result, Checked):
            self.passed.append((CheckArguments, asked.name, result.arguments))
        elif isinstance(asked, RunGuard) and isinstance(seen.event, Done):
            self.passed.append((RunGuard, asked.name, asked.arguments))
        for effect in seen.fresh:
            if isinstance(effect, Recorded) and effect.message.results:
                self.passed = []
            elif isinstance(effect, RunTool | AskApproval):
                yield from self._use(seen, effect)

    def _use(self, seen: Observed, task: RunTool | AskApproval) -> Iterator[str]:
        """An approval uses the checks up as a run does, so they are due again after it."""
        if (tool := seen.tool(seen.before.phase, task.name)) is None:
            return
        has_rules = tool.allow is not None or tool.once_per or tool.guard or tool.confirm
        has_rules = has_rules or seen.form(seen.before.phase, task.name) is not None
        for kind, is_due in ((CheckArguments, has_rules), (RunGuard, tool.guard)):
            if (check := (kind, task.name, task.arguments)) in self.passed:
                self.passed.remove(check)
            elif is_due:
                yield f"{task.name} started with {task.arguments}, without {kind.__name__}."


class OncePer:
    """No `once_per` value runs while a call with it is open, has succeeded or may have."""

    name = "no_once_per_value_is_used_twice"

    def __init__(self) -> None:
        self.used: dict[str, list[tuple[str, Data]]] = {}  # by task id
        self.tries = Tries()

    def __call__(self, seen: Observed) -> Iterator[str]:
        if self.tries.did_not_act(seen) and seen.answered is not None:
            self.used.pop(seen.answered.id, None)
        for task in seen.new(RunTool):
            if (tool := seen.tool(task.phase, task.name)) and tool.once_per:
                arguments = with_numbers(task.arguments, tool.decimals)
                choices = product(*(_elements(arguments.get(name)) for name in tool.once_per))
                uses = [
                    (task.name, dict(zip(tool.once_per, each, strict=True))) for each in choices
                ]
                if any(use in earlier for use in uses for earlier in self.used.values()):
                    yield f"{task.name} ran again with {task.arguments}."
                self.used[task.id] = uses


def _elements(value: Json) -> list[tuple[bool, Json]]:
    """Each element of a list is a value. Python takes True for 1, so a bool is marked."""
    elements = value if value and isinstance(value, list) else [value]
    return [(isinstance(element, bool), _as_instant(element)) for element in elements]


def _as_instant(value: Json) -> Json:
    """Python compares two times with zones as the instants that they are."""
    if isinstance(value, str) and _INSTANT.fullmatch(value):
        with suppress(ValueError):
            return datetime.fromisoformat(value)
    return value
