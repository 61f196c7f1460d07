"""`check`: from a flow and its rules to a report."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from turnstep.adapters.authoring import program_of
from turnstep.adapters.errors import FlowError, SetupError
from turnstep.kernel import FlowSpec
from turnstep.kernel.prompt.blocks import placeholders
from turnstep.kernel.spec import validation
from turnstep.specs.checker import advice, exploring, shape
from turnstep.specs.checker.deciding import Proved, Verdict, breaches, decide
from turnstep.specs.checker.explaining import problem_with
from turnstep.specs.checker.model import Model, coverage, model_of
from turnstep.specs.checker.model.survey import Survey
from turnstep.specs.checker.report import Finding, Report, Undecided
from turnstep.specs.checker.search import Budget, OutOfBudget, Progress, is_reachable
from turnstep.specs.checker.stepping import KERNEL, Stepper
from turnstep.specs.judge import is_true
from turnstep.specs.rulebook import Rulebook
from turnstep.specs.rules import Rule

BUDGET = 50_000
"""How far the search for one rule goes, by default. See `Budget`."""

_MOST_ADVISED = 5
"""To try a fix is to check the whole flow again, so only the first few findings get one."""

_Job = tuple[str, Callable[[], Iterable[Verdict]]]
"""A rule, and what decides it."""

_SPENT = "The budget ran out. Raise it, or declare sets= and goes_to= to leave less open."
_TOO_LARGE = "Its conditions tie too many keys together. Split them, or declare sets=."


def check(
    flow: object,
    rules: Iterable[Rule] = (),
    *,
    budget: int = BUDGET,
    on_progress: Progress | None = None,
) -> Report:
    """Prove each rule of a flow or a spec, or find the shortest conversation that breaks it.

    It runs none of the flow's code. Each rule has the whole `budget`, and `on_progress` gets the
    number of states so far.
    """
    if type(budget) is not int or budget < 1:
        raise SetupError(f"The budget is {budget!r}. Give a number of states, such as {BUDGET}.")
    spec = spec_of(flow)
    book = Rulebook.of(spec, rules)
    try:
        survey = Survey(spec, book)
    except MemoryError:
        undecided = [Undecided(rule, _TOO_LARGE) for rule in (*book.statements, *shape.BUILT_IN)]
        return Report(spec.name, 0, False, (), (), (), (), None, (), tuple(undecided))
    stepper, meter = Stepper(spec), Budget(budget, on_progress)
    verdicts = list(_verdicts(survey, stepper, meter))
    found = [each for each in verdicts if isinstance(each, Finding)]
    found.sort(key=lambda finding: finding.rule in shape.WARNINGS)
    for at, finding in enumerate(found[:_MOST_ADVISED]):
        works = partial(_mends, finding, verdicts, budget)
        found[at] = replace(finding, fix=advice.first_that_works(finding, spec, book, works))
    broken, depth = _test_predicates(survey, stepper, meter)
    found += [*broken, *([stepper.finding] if stepper.finding else [])]
    found += [Finding(shape.KNOWN_KEYS, doubt, "") for doubt in book.doubts(spec)]
    failed = {finding.rule for finding in found}
    undecided = [x for x in verdicts if isinstance(x, Undecided) and x.rule not in failed]
    mentioned = {
        fact.name for watch in book.watches for fact in watch.facts if fact.kind != "entered"
    }
    tools = dict.fromkeys(tool.name for tool in spec.tools)
    return Report(
        spec.name,
        meter.spent,
        not undecided,
        tuple([finding for finding in found if finding.rule not in shape.WARNINGS]),
        tuple([finding for finding in found if finding.rule in shape.WARNINGS]),
        # Every proof leans on the kernel's invariants.
        tuple([x.rule for x in verdicts if isinstance(x, Proved) and KERNEL not in failed]),
        tuple([each.statement for each in book.predicates if each.statement not in failed]),
        depth,
        tuple(_assumptions(survey)),
        tuple(undecided),
        tuple(dict.fromkeys(_trusted(spec))),
        tuple([name for name in tools if name not in mentioned]),
    )


def spec_of(flow: object) -> FlowSpec:
    if not isinstance(flow, FlowSpec):
        return program_of(flow).spec
    if faults := validation.faults(flow):
        raise FlowError(faults, flow.name)
    return flow


def _verdicts(survey: Survey, stepper: Stepper, budget: Budget) -> Iterator[Verdict]:
    """Each rule is decided by itself, so one that runs out of budget leaves the rest standing."""
    watches = survey.book.watches
    every_rule = [*(watch.statement for watch in watches), *shape.BUILT_IN]
    if unknown := coverage.unmodelled(survey.spec):
        reason = f"The checker does not model {', '.join(unknown)}."
        yield from (Undecided(rule, reason) for rule in every_rule)
        return
    try:
        model = model_of(survey)
    except MemoryError:
        yield from (Undecided(rule, _TOO_LARGE) for rule in every_rule)
        return
    jobs: list[_Job] = [(w.statement, partial(decide, w, model, stepper, budget)) for w in watches]
    yield from _run(jobs + _jobs_of_shape(model, stepper, budget), model, budget)


def _jobs_of_shape(model: Model, stepper: Stepper, budget: Budget) -> list[_Job]:
    built_in = shape.Shape(model, stepper, budget)
    return [
        (shape.REACHABLE, built_in.reachability),
        (shape.CAN_END, built_in.endings),
        (shape.NO_LOOP, built_in.loops),
        (shape.CAN_GO_BACK, built_in.digressions),
    ]


def _run(jobs: list[_Job], model: Model, budget: Budget) -> Iterator[Verdict]:
    for rule, job in jobs:
        budget.renew()
        decided = False
        try:
            for verdict in job():
                decided = True
                yield verdict
        except (OutOfBudget, MemoryError) as error:
            if not decided:  # Otherwise all that is lost is a warning, or a further finding.
                yield Undecided(rule, _SPENT if isinstance(error, OutOfBudget) else _TOO_LARGE)
            model.space.free_memory()


def _mends(finding: Finding, before: list[Verdict], budget: int, fix: advice.Fix) -> bool:
    """Whether the fix makes the finding go, and brings no new finding or doubt."""
    known = {_gist(each) for each in before if each is not finding}
    settled = {rule for kind, rule, _ in known if kind is not Proved}
    # Most fixes fail on the finding's own rule, so that comes first.
    watches = sorted(fix.book.watches, key=lambda watch: watch.statement != finding.rule)
    meter = Budget(budget)
    try:
        model = model_of(Survey(fix.spec, fix.book))
        for watch in (watch for watch in watches if watch.statement not in settled):
            meter.renew()
            if is_reachable(model, breaches(watch, model), meter, watch):
                return False
    except (OutOfBudget, MemoryError):
        return False
    after = _run(_jobs_of_shape(model, Stepper(fix.spec), meter), model, meter)
    return all(isinstance(each, Proved) or _gist(each) in known for each in after)


def _gist(verdict: Verdict) -> tuple[type, str, str]:
    return type(verdict), verdict.rule, verdict.problem if isinstance(verdict, Finding) else ""


def _test_predicates(
    survey: Survey, stepper: Stepper, budget: Budget
) -> tuple[list[Finding], int | None]:
    """The predicates that break, and the length up to which every conversation was tried."""
    predicates = survey.book.predicates
    if not predicates:
        return [], None
    effort = min(budget.limit, BUDGET)
    levels = list(exploring.every_short_one(survey, stepper, max(effort // 25, 1)))
    tried = chain(
        *levels,
        exploring.explore(survey, stepper, budget),
        exploring.walks(survey, stepper, effort // 1000),
    )
    best: dict[int, exploring.Found] = {}
    for found in tried:
        for at, predicate in enumerate(predicates):
            is_better = at not in best or _cost(found) < _cost(best[at])
            if is_better and not is_true(predicate, found.trace):
                best[at] = found
    findings = [
        Finding(predicates[at].statement, problem_with(predicates[at]), "", x.trace, x.guesses)
        for at, x in sorted(best.items())
    ]
    return findings, len(levels)


def _cost(found: exploring.Found) -> tuple[int, int]:
    return len(found.guesses), len(found.trace)


def _follows_replies(spec: FlowSpec) -> bool:
    """Whether anything runs or moves after a reply. If not, an added one can break no rule."""
    return bool(spec.subflow_named) or any(
        any(role.endswith("after_reply") for role in phase.code)
        or any(action.at == "turn_end" for action in phase.actions)
        for phase in spec.phases
    )


def _assumptions(survey: Survey) -> Iterator[str]:
    host = survey.book.host
    but = f", but for goto to {', '.join(host.goes_to)}" if host.goes_to else ""
    unused = (
        ", transition_to or add_reply" if _follows_replies(survey.spec) else " or transition_to"
    )
    yield f"Your application never uses goto{unused}{but}."
    if host.signals is not None:
        yield f"It sends only these signals: {', '.join(host.signals) or 'none'}."
    if supplied := survey.host_keys:
        why = ", which no sets= names" if host.sets is None else ""
        yield f"It may supply any value for {_some(list(supplied))}{why}."
    if others := [key for key in survey.values if key not in supplied]:
        yield f"It supplies no value for {_some(others)}."
    yield "A runtime calls the model, and the flow is not changed during a conversation."


def _trusted(spec: FlowSpec) -> Iterator[str]:
    """What a reader might take for proved, and is not. No proof leans on any of it."""
    for tool in spec.tools:
        if tool.guard:
            yield f"The guard of {tool.name}."
        if tool.confirm is True:
            yield f"The function that writes the question for {tool.name}."
        elif isinstance(tool.confirm, str):
            shown = placeholders(tool.confirm)
            if left_out := [name for name in tool.parameters if name not in shown]:
                yield f"The question for {tool.name}, which leaves out {', '.join(left_out)}."
    for form in (form for form in spec.forms if form.checks):
        yield f"The checks of {', '.join(form.checks)} in the form {form.name}."
    judges = {each.member.consent.judge for each in spec.layouts.values() if each.confirmed_tools}
    for judge, who in (("model", "A model's"), ("code", "Your function's")):
        if judge in judges:
            yield f"{who} judgement of whether an answer that is not a listed word is a yes."
    roles = {role.removeprefix("flow_") for phase in spec.phases for role in phase.guardrails}
    yield from (f"The {role} guardrails." for role in sorted(roles))


def _some(keys: list[str]) -> str:
    more = f" and {len(keys) - 8} more keys" if len(keys) > 8 else ""
    return ", ".join(keys[:8]) + more
