"""Acting out a plan on the real kernel, with real data and the real limits.

A plan says only what matters: these calls, those writes. The player fills in the rest as plainly as
it can, such as a message when the kernel waits for one. Nothing here bears on a proof. A plan may
fail to play, so whoever asked for it looks in the trace for what they were after.

A plan has one value for each class of a key, and that one may leave a later call no arguments. The
player then has the plan store a value that does, and plays it again.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile

import msgspec
from msgspec.structs import replace

from turnstep.effects import (
    CallModel,
    Changes,
    Data,
    ModelReply,
    Patch,
    RunAction,
    RunHandler,
    RunTool,
    Task,
    ToolCall,
    ToolOutput,
)
from turnstep.kernel import (
    Done,
    Event,
    Retry,
    Signal,
    Start,
    State,
    Step,
    TimerFired,
    UserSaid,
    queries,
)
from turnstep.kernel.spec.conditions import Not, holds, operand
from turnstep.kernel.turn.data import patched
from turnstep.specs.checker import filling
from turnstep.specs.checker.choosing import Aim, Wanted, arguments_for, data_for, runs_of
from turnstep.specs.checker.filling import failure, plain_answer
from turnstep.specs.checker.model import Model
from turnstep.specs.checker.model.arcs import (
    Agrees,
    Arc,
    Arrives,
    Call,
    Code,
    Finishes,
    Fires,
    Leg,
    Reply,
    Returns,
    Send,
)
from turnstep.specs.checker.model.keys import Slot
from turnstep.specs.checker.model.sets import Variable, within
from turnstep.specs.checker.model.values import ABSENT, SOMETHING, WORDS
from turnstep.specs.checker.solving import near
from turnstep.specs.checker.stepping import Stepper

_PATIENCE = 200
"""The most plain steps that the player takes while it waits for a cue's moment."""

_MOST_REPLAYS = 5


class _Diverged(Exception):
    """The kernel did not do what the plan expects."""


class _NoArguments(_Diverged):
    """None were found for the call of this leg."""

    def __init__(self, leg: Leg, wanted: Wanted) -> None:
        self.leg, self.wanted = leg, wanted


class Player:
    """Plays on from `trace`. `moments` pairs each input or reply with the trace's length.

    `stuck` is the latest call at which the plan stopped for want of arguments, if it did.
    """

    def __init__(self, model: Model, stepper: Stepper, trace: Iterable[Step] = ()) -> None:
        self.trace = list(trace)
        self.moments: list[tuple[int, int]] = []
        self.stuck: Wanted | None = None
        self._model, self._stepper = model, stepper
        self._aims: dict[int, Aim] = {}  # by the id of a leg
        self._chosen: set[tuple[Arc, str]] = set()  # the writes that have been made to suit a call

    @property
    def _state(self) -> State:
        return self._stepper.end_of(self.trace)

    def play(self, plan: Sequence[Leg], aim: Aim | None = None) -> bool:
        """Whether every cue could be given. `aim` is for the arguments of the plan's last call."""
        calls = [leg for leg in plan if isinstance(leg.arc.cue, Call)]
        if aim is not None and calls:
            # Its earlier calls need real arguments too, or it could not be the same as one.
            alike = [leg for leg in calls if leg.arc.cue == calls[-1].arc.cue]
            self._aims = {id(leg): Aim() for leg in alike} | {id(calls[-1]): aim}
        before = self.trace
        for _ in range(_MOST_REPLAYS):
            self.trace, self.moments = list(before), []
            try:
                self._give_cues(plan)
            except _NoArguments as stop:
                self.stuck = stop.wanted
                if not (plan := self._with_other_values(plan, stop)):
                    break
            except _Diverged:
                break
            else:
                return True
        return False

    def _give_cues(self, plan: Sequence[Leg]) -> None:
        seeds: Data = {}
        for at, leg in enumerate(plan):
            following = (each for each in plan[at + 1 :] if each.arc.cue is not None)
            match leg.arc.cue:
                case None if not self.trace:
                    seeds |= self._values(leg, {})
                case Send(event):
                    self._until(lambda task: False, or_idle=True)
                    self.moments.append((at, len(self.trace)))
                    self._send(event, leg, seeds, following)
                case Fires(target):
                    self._fire(target)
                case Code() as cue:
                    self._run(cue, leg)
                case Reply("calls"):
                    self._call(at, following)
                case Reply(kind):
                    self._reply(kind)
                case Agrees():
                    self._end_calls(_in_one_reply(following), [])
        self._until(_is_model_call, or_idle=True)

    def _with_other_values(self, plan: Sequence[Leg], stop: _NoArguments) -> list[Leg]:
        """The plan, with writes that leave that call some arguments. It is empty if none do."""
        earlier = takewhile(lambda leg: leg is not stop.leg, plan)
        bag = None if stop.wanted.form else queries.layout(self._state).bag
        writes = _last_writes(earlier, bag)
        free = writes.keys() & stop.wanted.data.keys()
        if (values := data_for(self._model.survey, stop.wanted, free)) is None:
            return []
        plan = list(plan)
        for key, value in values.items():
            at, slot = writes[key]
            plan[at] = plan[at]._replace(changed=plan[at].changed | {slot: value})
            self._chosen.add((plan[at].arc, key))
        return plan

    def _take(self, event: Event) -> None:
        if (taken := self._stepper.step(self.trace, event)) is None:
            raise _Diverged
        self.trace.append(taken)

    def _until(self, wanted: Callable[[Task], bool], *, or_idle: bool = False) -> Task | None:
        """Go on plainly until the kernel waits for such a task."""
        for _ in range(_PATIENCE):
            state = self._state
            if task := next(filter(wanted, state.awaited), None):
                return task
            if state.awaited:
                self._take(plain_answer(state.awaited[0], state))
            elif or_idle:
                return None
            else:
                self._take(Retry() if state.progress.retry_from else UserSaid(WORDS))
        raise _Diverged

    def _wait_for(self, wanted: Callable[[Task], bool]) -> Task:
        task = self._until(wanted)
        assert task is not None
        return task

    def _send(self, event: Event, leg: Leg, seeds: Data, following: Iterable[Leg]) -> None:
        if isinstance(event, Start | Signal):
            values = seeds if isinstance(event, Start) else self._values(leg, self._state.data)
            # A signal cannot unset a key, but None passes the same tests in nearly every flow.
            event = replace(event, data={k: None if v is ABSENT else v for k, v in values.items()})
        cues = (each.arc.cue for each in following if not isinstance(each.arc.cue, Code))
        self._take(filling.a_yes(self._state) if isinstance(next(cues, None), Agrees) else event)

    def _fire(self, target: str) -> None:
        self._until(lambda task: False, or_idle=True)
        key = ("edge" if target else "idle", target)
        timers = [each.id for each in self._state.timers if each.key[:2] == key and not each.fired]
        self._take(TimerFired(next(iter(timers), "")))

    def _run(self, cue: Code, leg: Leg) -> None:
        if not (leg.changed or cue.transition or cue.fails):
            return
        task = self._wait_for(lambda task: _code_of(task) == (cue.phase, cue.name))
        patches = _patch(self._values(leg, self._state.data)), _patch(_written(leg, local=True))
        changes = Changes(*patches, transition=cue.transition)
        self._take(failure(task, "error") if cue.fails else Done(task.id, changes))

    def _reply(self, kind: str) -> None:
        # Fixed words may have taken the model's place, or the turn may be over already.
        if task := self._until(_is_model_call, or_idle=True):
            is_text = kind == "text"
            self._take(plain_answer(task, self._state) if is_text else failure(task, "passing"))

    def _call(self, at: int, following: Iterable[Leg]) -> None:
        """Make one reply of the calls that come next."""
        task = self._wait_for(_is_model_call)
        layout = queries.layout(self._state)
        legs = _in_one_reply(following)
        # The turn that a yes opens refuses the same call again.
        agreed = [Call(each.name) for each in self._state.progress.confirmed]
        is_repeat = any(isinstance(leg.arc.cue, Call) and leg.arc.cue in agreed for leg in legs)
        if is_repeat or _is_near_a_limit(self._state):
            # A new turn has new limits. So has a retry, which no edge takes for an answer.
            retries = not is_repeat and (layout.phase.final or layout.automatic)
            self._take(failure(task, "passing") if retries else plain_answer(task, self._state))
            task = self._wait_for(_is_model_call)
        self.moments.append((at, len(self.trace)))
        data = queries.scope(self._state)
        calls: list[ToolCall] = []
        for leg in legs:
            if isinstance(cue := leg.arc.cue, Call):
                calls.append(self._a_call(leg, cue.name, data, calls))
            elif isinstance(cue, Returns):
                data = patched(data, _patch(self._values(leg, data) | _written(leg, local=True)))
        self._take(Done(task.id, ModelReply.of(*calls)))
        self._end_calls(legs, calls)

    def _a_call(self, leg: Leg, name: str, data: Data, before: list[ToolCall]) -> ToolCall:
        if (offer := queries.layout(self._state).offers.get(name)) is None:
            raise _Diverged
        arguments: Data | None = {}
        if offer.tool is not None:
            aim = self._aims.get(id(leg))
            earlier = runs_of(name, self.trace) if offer.tool.once_per or aim else []
            earlier += [msgspec.json.decode(c.arguments) for c in before if c.name == name]
            wanted = Wanted(offer.tool, offer.form, data, earlier, aim)
            if (arguments := arguments_for(self._model.survey, wanted)) is None:
                raise _NoArguments(leg, wanted)
        call_id = f"call_{len(self.trace)}_{len(before)}"
        return ToolCall(call_id, name, msgspec.json.encode(arguments).decode())

    def _end_calls(self, legs: Sequence[Leg], calls: Sequence[ToolCall]) -> None:
        """End each as planned. One that a yes has made is not among the `calls`."""
        ids, id = iter(calls), None
        by_cue = {type(leg.arc.cue): leg for leg in legs}  # the last of each kind
        for leg in legs:
            if isinstance(cue := leg.arc.cue, Call):
                id = next(ids).id
            elif isinstance(cue, Returns):
                task = self._running(id)
                output = self._output(task, cue, leg, by_cue)
                self._take(failure(task, cue.failure) if cue.failure else Done(task.id, output))

    def _running(self, call_id: str | None) -> RunTool:
        def is_due(task: Task) -> bool:
            is_it = isinstance(task, RunTool) and call_id in (None, task.call_id)
            return is_it or _is_model_call(task)

        if not isinstance(task := self._until(is_due, or_idle=True), RunTool):
            raise _Diverged
        return task

    def _output(self, task: RunTool, cue: Returns, leg: Leg, last: dict[type, Leg]) -> ToolOutput:
        state = self._state
        tool = queries.layout(state).offers[task.name].tool
        shared = filling.with_promises(state, tool, _patch(self._values(leg, state.data)))
        output = ToolOutput("", shared, _patch(_written(leg, local=True)), cue.go, cue.back)
        if Arrives in last and (cue.go or cue.back):
            return replace(output, arrival=_patch(_written(last[Arrives], local=True)))
        if Finishes in last and leg is last[Returns]:
            results = _written(last[Finishes], local=True).values()
            return replace(output, finish=True, returned=next(iter(results), SOMETHING))
        return output

    def _values(self, leg: Leg, data: Data) -> Data:
        """What a leg writes to the flow's data, with keys that are compared made to fit."""
        slots = {v.label.key for v in leg.arc.changes if isinstance(v.label, Slot)}
        values = _written(leg, local=False)
        model = self._model
        for test in model.survey.pairs:
            pair = (str(test.key), operand(test).name)
            planned = [within(leg.point, model.keys.where(c, None)) for c in (test, Not(test))]
            now = patched(data, _patch(values))
            tries = [
                {key: value}
                for key, other in (pair, pair[::-1])
                if key in slots and key in now and (leg.arc, key) not in self._chosen
                for value in near(now.get(other))
                if model.survey.are_alike(key, value, now[key])
            ]
            for change in ({}, *tries):
                is_true, is_false = (holds(c, now | change) for c in (test, Not(test)))
                if is_true == planned[0] and (is_false or not planned[1]):
                    values |= change
                    break
        return values


def _in_one_reply(legs: Iterable[Leg]) -> list[Leg]:
    return list(
        takewhile(lambda x: isinstance(x.arc.cue, Call | Returns | Arrives | Finishes), legs)
    )


def _is_model_call(task: Task) -> bool:
    return isinstance(task, CallModel)


def _is_near_a_limit(state: State) -> bool:
    used, limits = state.progress, state.spec.limits
    return (
        used.model_calls >= max(limits.model_calls, 2)
        or used.transitions > max(limits.transitions // 2, 1)
        or used.handoffs >= limits.handoffs
    )


def _code_of(task: Task) -> tuple[str, str] | None:
    if isinstance(task, RunHandler):
        return task.phase, task.role
    return (task.phase, task.name) if isinstance(task, RunAction) else None


def _written(leg: Leg, *, local: bool) -> Data:
    slots = [(each.label, value) for each, value in leg.changed.items()]
    return {s.key: value for s, value in slots if isinstance(s, Slot) and bool(s.bag) == local}


def _last_writes(legs: Iterable[Leg], bag: str | None) -> dict[str, tuple[int, Variable]]:
    """For each key that these legs leave set, as seen with this bag: the leg, and its variable."""
    last = {v: (at, x) for at, leg in enumerate(legs) for v, x in leg.changed.items()}
    return {
        variable.label.key: (at, variable)
        for place in (None, bag)
        for variable, (at, value) in last.items()
        if isinstance(variable.label, Slot) and variable.label.bag == place and value is not ABSENT
    }


def _patch(values: Data) -> Patch | None:
    unset = tuple([key for key, value in values.items() if value is ABSENT])
    return Patch({k: v for k, v in values.items() if k not in unset}, unset) if values else None
