"""Choosing a call's arguments, and the stored values that they are compared with.

The arguments must fit the tool's schema, pass all that the kernel checks, and do what the plan is
after. The data may leave no such arguments: with `balance` at 100, no `euros` of 500 or more is
below it. Then `data_for` says what the earlier code should have stored instead.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from turnstep.effects import Data, Json, RunTool
from turnstep.kernel import FormSpec, Step, ToolSpec
from turnstep.kernel.spec.conditions import Arg, Not, holds, keys_read
from turnstep.specs.checker.model import Survey
from turnstep.specs.checker.model.examples import distinct, fits
from turnstep.specs.checker.model.parameters import Parameter
from turnstep.specs.checker.model.values import ABSENT, WORDS
from turnstep.specs.checker.solving import Demand, Pool, Unknown, Values, near, solutions
from turnstep.specs.judge import with_decimals
from turnstep.specs.rules import Watch

_PLAIN_KEYWORDS = {"type", "properties", "required", "additionalProperties", "$defs", "description"}
"""A tool's schema with no other keyword judges each argument by itself."""


class Aim(NamedTuple):
    """What a call is for. It meets `demand`, has an earlier call's value for the parameter that
    `repeats` names, and has other arguments than `unlike`.
    """

    demand: Demand | None = None
    repeats: str | None = None
    unlike: Data | None = None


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


def runs_of(name: str, trace: Sequence[Step]) -> list[Data]:
    """The arguments with which a tool has been started."""
    runs = [effect for taken in trace for effect in taken.effects if isinstance(effect, RunTool)]
    return [run.arguments for run in runs if run.name == name]


def aims_at(rule: Watch) -> list[Aim]:
    """How a call may break a rule, the best first: a false condition, then an undecided one."""
    if rule.trigger.kind == "started" and rule.needs is not None:
        return [Aim(Demand(Not(rule.needs))), Aim(Demand(rule.needs, holds=False))]
    if rule.per is not None and rule.trigger in rule.set_by:
        return [Aim(repeats=rule.per)]
    return []


def arguments_for(survey: Survey, wanted: Wanted) -> Data | None:
    """The plainest for the data as it is, or None if none were found."""
    if (found := _solve(survey, wanted, {}, [])) is None:
        return None
    in_order = [parameter.name for parameter in survey.parameters(wanted.tool)]
    return {name: found.arguments[name] for name in in_order if name in found.arguments}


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
    return next(filter(partial(_would_run, wanted), found), None)


def _argument_pool(
    survey: Survey, wanted: Wanted, parameter: Parameter, values: Values
) -> list[Json]:
    """What to try for one argument, in order. `ABSENT` leaves it out."""
    tool, name, aim = wanted.tool, parameter.name, wanted.aim or Aim()
    used = [call.get(name, ABSENT) for call in wanted.earlier]
    if aim.repeats == name:
        return used
    pool = _values_of(survey, wanted, parameter, values.data)
    if not parameter.is_needed and not parameter.tests:
        pool = [ABSENT, *pool]
    elif not parameter.is_needed and (wanted.form or "default" not in parameter.schema):
        pool = [*pool, ABSENT]  # Last, since it may have a default that its schema does not show.
    if name in tool.once_per:
        return sorted(pool, key=lambda value: value in used)
    matters = parameter.tests or wanted.form or aim.unlike or _is_tangled(tool)
    return pool if matters else pool[:1]


def _values_of(survey: Survey, wanted: Wanted, parameter: Parameter, data: Data) -> list[Json]:
    """If nothing reads a text, it is `WORDS`, which a finding need not show."""
    tool, domain = wanted.tool, parameter.domain
    if not (tool.has_policy or wanted.form or wanted.aim) and domain.admits(WORDS):
        return [WORDS]
    keys = survey.compared_with.get((tool.name, parameter.name), ())
    nearby = [x for key in keys if data.get(key) is not None for x in near(data[key])]
    nearby += [1] if keys else []  # The keys may yet be given numbers.
    values = distinct([*parameter.choices, *domain.like(nearby)]) or _stand_in(parameter)
    # A form takes None for no value.
    return [value for value in values if value is not None or wanted.form is None]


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
    if is_repeat or (wanted.aim is not None and wanted.aim.unlike == arguments):
        return False
    is_complete = wanted.form is None or _fills(wanted.form, values)
    return is_complete and (not _is_tangled(tool) or fits(arguments, root, root))


def _fills(form: FormSpec, values: Values) -> bool:
    """Whether each field with a `when` has a value just if that holds."""
    data = {key: value for key, value in values.data.items() if key not in form.tool.parameters}
    data, typed = data | values.arguments, form.tool.typed(values.arguments)
    return all(holds(when, data, typed) == (name in typed) for name, when in form.when.items())


def _is_tangled(tool: ToolSpec) -> bool:
    return not _PLAIN_KEYWORDS.issuperset(tool.schema.parameters)
