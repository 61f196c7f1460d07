"""Choosing a call's arguments, and the stored values that they are compared with.

The arguments must fit the tool's schema, pass all that the kernel checks, and do what the plan is
after. The data may leave no such arguments: with `balance` at 100, no `euros` of 500 or more is
below it. Then `data_for` says what the earlier code should have stored instead.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from turnstep.effects import Data, Json
from turnstep.kernel import Condition, FormSpec, ToolSpec
from turnstep.kernel.spec.conditions import Arg, Not, holds, keys_read
from turnstep.specs.checker.model import Survey
from turnstep.specs.checker.model.examples import distinct, fits
from turnstep.specs.checker.model.parameters import Parameter
from turnstep.specs.checker.model.values import ABSENT, WORDS
from turnstep.specs.checker.solving import Demand, Pool, Unknown, Values, near, solutions
from turnstep.specs.judge import with_decimals
from turnstep.specs.rules import Watch

_PLAIN_KEYWORDS = {"type", "properties", "required", "additionalProperties", "$defs", "title"}
"""A tool's schema with no other keyword judges each argument by itself."""


class Aim(NamedTuple):
    """What a call is for: to meet a `demand`, or to repeat an earlier call's value of `repeats`."""

    demand: Demand | None = None
    repeats: str | None = None


class Wanted(NamedTuple):
    """A call to be made on this data, after `earlier` calls of its tool."""

    tool: ToolSpec
    form: FormSpec | None
    data: Data
    earlier: Sequence[Data] = ()
    aim: Aim | None = None

    @property
    def demands(self) -> list[Demand]:
        allow = [] if self.tool.allow is None else [Demand(self.tool.allow)]
        return allow + ([self.aim.demand] if self.aim and self.aim.demand else [])


def aims_at(rule: Watch) -> list[Aim]:
    """How a call may break a rule, the best first: a false condition, then an undecided one."""
    if rule.trigger.kind == "started" and rule.needs is not None:
        return [Aim(Demand(Not(rule.needs))), Aim(Demand(rule.needs, holds=False))]
    if rule.per is not None and rule.trigger in rule.set_by:
        return [Aim(repeats=rule.per)]
    return []


def arguments_for(survey: Survey, wanted: Wanted) -> Data | None:
    """The plainest for the data as it is, or None if none were found."""
    found = _solve(survey, wanted, {}, [])
    return None if found is None else found.arguments


def data_for(survey: Survey, wanted: Wanted, free: Collection[str]) -> Data | None:
    """Other values for some of the `free` keys, with which there are arguments.

    The rest of a plan leans on what the flow's other conditions make of those keys. So values that
    change none of that are tried first.
    """
    read = [key for demand in wanted.demands for key in keys_read(demand.condition)]
    pairs = [test for test in survey.pairs if not set(keys_read(test)).isdisjoint(read)]
    read += [key for test in pairs for key in keys_read(test)]
    keys = [key for key in dict.fromkeys(read) if key in free]
    as_now = [Demand(c) for test in pairs for c in (test, Not(test)) if holds(c, wanted.data)]
    for stays, demands in ((True, as_now), (True, []), (False, [])) if keys else ():
        pools = {key: partial(_key_pool, survey, wanted, key, stays=stays) for key in keys}
        if found := _solve(survey, wanted, dict(pools), demands):
            return {key: found.data[key] for key in keys}
    return None


def _solve(
    survey: Survey, wanted: Wanted, key_pools: dict[str, Pool], demands: list[Demand]
) -> Values | None:
    """Each key follows the first argument that it is compared with, to meet a conflict early."""
    tool = wanted.tool
    pools: dict[Unknown, Pool] = {}
    for parameter in sorted(survey.parameters(tool), key=lambda each: not each.tests):
        pools[Arg(parameter.name)] = partial(_argument_pool, survey, wanted, parameter)
        compared = survey.compared_with.get((tool.name, parameter.name), ())
        pools.update({key: key_pools[key] for key in compared if key in key_pools})
    pools.update(key_pools.items())
    found = solutions(with_decimals(tool), wanted.data, pools, wanted.demands + demands)
    values = next(filter(partial(_would_run, wanted), found), None)
    if values is None:
        return None
    names = [each.name for each in survey.parameters(tool) if each.name in values.arguments]
    return Values(values.data, {name: values.arguments[name] for name in names})


def _argument_pool(
    survey: Survey, wanted: Wanted, parameter: Parameter, values: Values
) -> list[Json]:
    tool, name = wanted.tool, parameter.name
    used = [call.get(name, ABSENT) for call in wanted.earlier]
    if wanted.aim is not None and wanted.aim.repeats == name:
        return used
    stored = [values.data.get(key) for key in survey.compared_with.get((tool.name, name), ())]
    nearby = parameter.domain.like(x for each in stored for x in near(each) if x is not None)
    pool = distinct([*parameter.choices, *nearby]) or _stand_in(parameter)
    if not (tool.has_policy or wanted.form or wanted.aim) and parameter.domain.admits(WORDS):
        pool = [WORDS]
    if wanted.form is not None:  # A form takes None for no value.
        pool = [value for value in pool if value is not None]
    if not parameter.is_needed and not parameter.tests:
        pool = [ABSENT, *pool]
    elif not parameter.is_needed and (wanted.form or "default" not in parameter.schema):
        pool = [*pool, ABSENT]  # Last, since it may have a default that its schema does not show.
    if name in tool.once_per:
        return sorted(pool, key=lambda value: value in used)
    return pool if parameter.tests or wanted.form or _is_tangled(tool) else pool[:1]


def _stand_in(parameter: Parameter) -> list[Json]:
    """For a parameter of which no example could be made, unless a test would see it is false."""
    is_text = any(each.get("type") == "string" for each in parameter.domain.branches)
    return [WORDS] if is_text or not parameter.tests else []


def _key_pool(
    survey: Survey, wanted: Wanted, key: str, values: Values, *, stays: bool
) -> list[Json]:
    """The value that the key has, and others that bear on all that it is compared with."""
    now, others = wanted.data[key], list(_compared_with(survey, wanted.tool, key, values))
    nearby = [x for each in others for x in near(each)]
    # A list may have to gain an element, and keep those that earlier calls have used.
    grown = [[*now, each] for each in others if isinstance(now, list) and each not in now]
    pool = survey.domain(key).like([now, *grown, *nearby, *survey.local_values[key]])
    return [value for value in pool if not stays or survey.are_alike(key, value, now)]


def _compared_with(survey: Survey, tool: ToolSpec, key: str, values: Values) -> Iterator[Json]:
    for name, value in values.arguments.items():
        if key in survey.compared_with.get((tool.name, name), ()):
            yield value
    for pair in (list(keys_read(test)) for test in survey.pairs):
        yield from (values.data.get(other) for other in pair if key in pair and other != key)


def _would_run(wanted: Wanted, values: Values) -> bool:
    """Whether the call passes the checks that are about its arguments as a whole."""
    tool, arguments, root = wanted.tool, values.arguments, wanted.tool.schema.parameters
    is_repeat = bool(tool.once_per) and any(
        all(call.get(name) == arguments.get(name) for name in tool.once_per)
        for call in wanted.earlier
    )
    is_complete = wanted.form is None or _fills(wanted.form, values)
    return not is_repeat and is_complete and (not _is_tangled(tool) or fits(arguments, root, root))


def _fills(form: FormSpec, values: Values) -> bool:
    """Whether each field with a `when` has a value just if that holds."""
    data = {key: value for key, value in values.data.items() if key not in form.tool.parameters}
    applies: Callable[[Condition], bool] = partial(
        holds, data=data | values.arguments, arguments=form.tool.typed(values.arguments)
    )
    return all(applies(when) == (name in values.arguments) for name, when in form.when.items())


def _is_tangled(tool: ToolSpec) -> bool:
    return not _PLAIN_KEYWORDS.issuperset(tool.schema.parameters.keys() - {"description"})
