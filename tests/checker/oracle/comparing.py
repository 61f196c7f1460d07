"""Holding the checker to what real runs do. This is the only part of the oracle that knows it."""

from collections import defaultdict, deque

from tests.checker.oracle.rules import broken_rules
from turnstep.effects import CallModel
from turnstep.kernel import queries
from turnstep.kernel.spec.conditions import holds, keys_read
from turnstep.specs.checker.deciding import breaches
from turnstep.specs.checker.model import END, START, Survey, model_of
from turnstep.specs.checker.search import Budget, is_reachable
from turnstep.specs.rulebook import Rulebook
from turnstep.specs.rules import Host


class Evidence:
    """What some runs show: the rules that they break, and the states in which they come to rest."""

    def __init__(self, world, runs):
        self.world, self.runs = world, runs
        self.broken = broken_rules(world, runs)
        rests = {}
        for number, state in enumerate(runs.states):
            if node := _resting_at(state):
                rests.setdefault((node, repr(_gist(state))), (node, state, number))
        self.rests = list(rests.values())

    def faults(self):
        """Each thing that has happened, and that the checker takes for impossible."""
        model = model_with(self.world.spec, [*self.broken, self.world.host])
        reached, readings = _reached(model), list(_readings(model))
        for node, state, number in self.rests:
            if not (reached[node] & _like(state, model, readings)).satisfiable():
                yield f"The model lacks the state at {node} after {self.runs.events_to(number)}"
        for rule in self.broken:
            if is_proved(rule, model):
                yield f"It is wrongly proved that {rule.statement}."


def model_with(spec, rules):
    """Unlike a check, it takes a rule on a key that the flow does not have."""
    host = next((rule for rule in rules if isinstance(rule, Host)), Host())
    watches = tuple(rule for rule in rules if rule is not host)
    return model_of(Survey(spec, Rulebook(watches, (), host)))


def is_proved(rule, model):
    return not is_reachable(model, breaches(rule, model), Budget(10**9), rule)


def _reached(model):
    """The model's states at each node. It goes forwards, and so shares no code with the search."""
    onward, reached = defaultdict(list), defaultdict(lambda: model.space.nothing)
    for arcs in model.needed_into.values():
        for arc in arcs:
            onward[arc.source].append(arc)
    # What was on offer matters only to one reply's calls. To forget it keeps the sets small.
    offered = model.space.all_of([flag.bits for arc in model.arcs for flag, _ in arc.copies])
    reached[START], waiting = model.start, deque([START])
    while waiting:
        for arc in onward[waiting.popleft()]:
            states = (reached[arc.source] & arc.needs).exists(arc.changed_bits) & arc.leaves
            for flag, copied in arc.copies:
                states = states.exists(flag.bits) & flag.bits.equiv(copied)
            if arc.target[0] in ("route", "going", "aside"):
                states = states.exists(offered)
            if (grown := reached[arc.target] | states) != reached[arc.target]:
                reached[arc.target] = grown
                waiting += [arc.target] * (arc.target not in waiting)
    return reached


def _resting_at(state):
    """The node for a state that waits for the user or the model, or that has ended."""
    if state.ended:
        return END
    if state.phase is not None and not state.awaited:
        return "idle", state.phase
    if any(type(task) is CallModel for task in state.awaited):
        return "aside" if state.progress.aside else "speak", state.phase
    return None


def _gist(state):
    """All that `_like` reads."""
    asked, positions = queries.confirmation(state), [frame.position for frame in state.stack]
    flags = state.user_spoke, state.spent, state.owed, asked and asked.calls
    return state.data, state.locals, state.returns, positions, state.home, flags


def _readings(model):
    """Each test that may be made on each bag of data, with the states in which it holds."""
    survey = model.survey
    tests = [*(test for each in survey.tests.values() for test in each), *survey.pairs]
    for bag, keys in [(None, survey.tests), *survey.reads.items()]:
        for test in (test for test in tests if all(key in keys for key in keys_read(test))):
            yield from ((each, bag, model.keys.where(each, bag)) for each in (test, ~test))


def _like(state, model, readings):
    """The model's states that have this one's data, and that allow all that it does."""
    space = model.space
    sets = [
        there if holds(test, state.data | state.locals.get(bag, {})) else ~there
        for test, bag, there in readings
    ]
    sets += [model.spoke.equals(True)] * state.user_spoke
    offers = [offer for layout in state.spec.layouts.values() for offer in layout.offers.values()]
    unspent = {each.tool.name for each in offers if each.tool and each.tool.once} - {*state.spent}
    sets += [model.flag("spent", name).equals(False) for name in unspent]
    sets += [model.flag("owed", each.phase, each.name).equals(True) for each in state.owed]
    if asked := queries.confirmation(state):
        sets.append(space.any_of([model.question.equals(call.name) for call in asked.calls]))
    if state.returns:
        ways = model.digressions[model.survey.subflow_of(state.phase)].ways_back()
        sets.append(space.any_of([there for to, there, _ in ways if to == state.returns[-1]]))
    for frame in (frame for frame in state.stack if frame.position):
        sets.append(model.position[frame.name].equals(frame.position.phase))
    if state.home:
        sets.append(model.home.equals(state.home.phase))
    return space.all_of(sets)
