"""All that the user, the model, the host and a flow's code may do, with real values."""

import json
from random import Random

from msgspec.structs import replace

from tests.checker.oracle import features
from tests.checker.oracle.flows import Maker
from turnstep import effects as fx
from turnstep.kernel import (
    AssistantSaid,
    Done,
    Failed,
    Goto,
    Interrupt,
    Recovered,
    Retry,
    Signal,
    Start,
    TimerFired,
    UserSaid,
    pending,
)
from turnstep.kernel.spec.conditions import Has, comparisons

VALUES = (1, 3, "gold", 1, 3, None, True, 2.5, "3", [], [1, 3], ["gold"], {"gold": 1})


class World:
    """A random flow, and what may befall its conversations.

    An event is made by a series of `pick`s. A random run picks at random, so an option is listed
    several times to make it likelier. An exhaustive one goes through every series.

    The seed draws its features too, unless they are named in `with_just`.
    """

    def __init__(self, seed, *, small=False, with_just=None):
        random = Random(seed)
        drawn = features.draw(random, zeal=0.8 if small else random.choice([1.5, 2.5, 4]))
        self.features = features.completed(drawn if with_just is None else with_just.split())
        maker = Maker(random, self.features, small=small)
        self.spec, self.keys, self.small, self.has = maker.flow(), maker.keys, small, maker.has
        self.host = maker.host(self.spec)
        self.tools = sorted({tool.name for tool in self.spec.tools})
        self.values = ["gold"]
        if self.has("values") or self.has("state_type"):
            self.values = random.sample(VALUES, 2) if small else VALUES
        self.arguments = self.values if self.has("values") else ["gold", 1]

        conditions = [edge.when for edge in self.spec.edges]
        conditions += [each for tool in self.spec.tools for each in (tool.when, tool.allow)]
        conditions += [*map(Has, self.keys), maker.condition(), maker.condition(on_arguments=True)]
        self.tests = list({repr(t): t for each in conditions for t in comparisons(each)}.values())

    def event(self, state, pick):
        self.pick = pick
        if not state.seq:
            phase, text = pick([None, *self.spec.starts_at]), pick([None, None, "Hi"])
            return Start(phase, text, self.seeds(), quiet=pick([False, False, True]))
        tasks, inputs = pending(state), self.inputs(state)
        if tasks and (not inputs or pick([True] * (9 if state.awaited else 1) + [False])):
            task = pick(tasks)
            if (kinds := self.failures(task)) and pick([False] * 7 + [True]):
                return Failed(task.id, fx.Problem(pick(kinds), "It broke."))
            return Done(task.id, self.result(task))
        event = pick(inputs)
        return replace(event, data=self.seeds()) if isinstance(event, Signal) else event

    def inputs(self, state):
        """The events that answer no task."""
        events = [TimerFired(timer.id) for timer in state.timers if not timer.fired] * 2
        if not state.awaited or self.has("waiting_message"):
            events += [UserSaid("yes")] * 4 + [UserSaid("Maybe")] * bool(state.question)
            events += [*map(Signal, self.host.signals), *map(Goto, self.host.goes_to)]
            events += [AssistantSaid("Hello.")] * self.may_add_replies()
        if self.has("interrupt"):
            events += [Interrupt(), Interrupt(resumable=True)]
        if self.has("unheard"):
            events += [Interrupt("", resumable=True), Interrupt("", turn=max(state.turn - 1, 0))]
        if pending(state) and self.has("crash"):
            events.append(Recovered())
        return events + [Retry()] * (5 * bool(state.progress.retry_from))

    def may_add_replies(self):
        """A pass assumes that the host adds none where code or a move would follow."""
        followed = {"after_reply", "turn_end", "subflow"}
        return self.has("add_reply") and followed.isdisjoint(self.features)

    def failures(self, task):
        match task:
            case fx.CallModel():
                kinds = ["passing"] if self.small else ["passing", "refused", "overflow"]
                return kinds * self.has("model_fails")
            case fx.RunTool():
                return ["error", "timeout"] * self.has("tool_fails")
            case fx.Say():
                return ["error"] * self.has("undelivered")
            case fx.RunGuardrail() | fx.RunGuard():
                return ["declined", *["error"] * self.has("code_fails")]
        return ["error"] * self.has("code_fails")

    def seeds(self):
        return {key: self.pick(self.values) for key in self.host.sets if self.pick([False, True])}

    def result(self, task):
        pick = self.pick
        match task:
            case fx.CallModel():
                return self.reply(task.request)
            case fx.AskJudge():
                return fx.ModelReply.of(pick(["YES", "NO"]))
            case fx.Summarize():
                return fx.ModelReply.of("So far.")
            case fx.AskApproval():
                edited = pick([None, None, {"n": 3}]) if self.has("edited_call") else None
                return fx.Decision(pick([True, True, False]), edited)
            case fx.RunJudge():
                return fx.Decision(pick([True, False]))
            case fx.CheckArguments() | fx.CheckFields():
                return fx.Checked(task.arguments)
            case fx.WriteQuestion():
                return fx.Words(pick(["Sure?"] * 4 + ["Really?"]))
            case fx.RunGuardrail():
                return fx.Words(pick([None] * 4 + ["Other words."]))
            case fx.CheckOutput():
                return fx.Parsed("Well.")
            case fx.Render():
                return fx.Rendered()
            case fx.RunTool():
                return self.output(task, self.spec.layouts[task.phase])
            case fx.RunHandler() | fx.RunAction():
                return self.changes(task, self.spec.layouts[task.phase].phase)
        return None

    def reply(self, request):
        """Its calls are of the tools on offer, or of any tool if the model is hostile."""
        names = [tool.name for tool in request.tools] * 8 + self.tools * self.has("model_fails")
        sizes = [0, 1, 1] + [2] * self.has("two_calls") + [3] * self.has("three_calls")
        sizes += [] if self.small else [0, 2, 3, 5]
        calls = [self.call(self.pick(names)) for _ in range(self.pick(sizes) if names else 0)]
        is_empty = not calls and not self.small and self.pick([False] * 9 + [True])
        return fx.ModelReply.of(*calls or ["Well."] * (not is_empty))

    def call(self, name):
        tools, arguments = [tool for tool in self.spec.tools if tool.name == name], {}
        if tools:
            is_judged = not self.small or any(t.allow is not None or t.once_per for t in tools)
            arguments["n"] = self.pick(self.arguments) if is_judged else self.arguments[0]
        if tools and (not self.small or any("m" in tool.once_per for tool in tools)):
            arguments |= self.pick([{}, {"m": 1}])
        if name == "form":
            arguments = self.pick([arguments, arguments, {}, {"m": 1}])
        return fx.ToolCall("1", name, json.dumps(arguments))

    def changes(self, task, phase):
        if isinstance(task, fx.RunAction):
            sets = next(action.sets for action in phase.actions if action.name == task.name)
            return fx.Changes(self.patch(sets), self.own_patch(sets))
        own = [each.name for each in self.spec.phases if each.member == phase.member]
        targets = own if phase.goes_to is None else phase.goes_to
        target = self.pick([None, None, *([] if task.role.startswith("on_") else targets)])
        return fx.Changes(self.patch(phase.sets), self.own_patch(phase.sets), transition=target)

    def output(self, task, layout):
        pick, offer = self.pick, layout.offers[task.name]
        sets, targets = offer.tool.sets, [*offer.tool.goes_to, *(e.target for e in offer.edges)]
        if self.has("broken_promise") and pick([False] * 9 + [True]):
            sets, targets = None, self.spec.layouts
        moves = [{}] * 3 + [{"go": target} for target in targets] * 2
        moves += [{"back": True}] * layout.phase.anywhere
        moves += [{"begin": name} for name in layout.member.tasks]
        moves += [{"finish": True, "returned": "gold"}] * layout.member.is_subflow
        details = pick(moves)
        arrival = self.own_patch(sets) if details else None
        if not self.small:
            details = details | pick([{}] * 9 + [pick(moves)])
        say = pick([None, None, "So."]) if self.has("tool_says") else None
        patches = self.patch(sets), self.own_patch(sets)
        return fx.ToolOutput("", *patches, arrival=arrival, say=say, **details)

    def own_patch(self, sets):
        if not self.has("local_data"):
            return None
        keys = self.keys if sets is None else sets
        return self.patch([key for key in keys if key in (self.spec.local_keys or keys)], keeps=6)

    def patch(self, sets, keeps=2):
        odds = ["keep"] * keeps + ["set", "set", "set", "clear"]
        deeds = {key: self.pick(odds) for key in (self.keys if sets is None else sets)}
        values = {key: self.pick(self.values) for key in deeds if deeds[key] == "set"}
        cleared = tuple(key for key in deeds if deeds[key] == "clear")
        return fx.Patch(values, cleared) if values or cleared else None
