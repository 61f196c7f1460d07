"""Random flows. Each starts as two bare phases, and each of its features then adds something."""

from operator import itemgetter

from msgspec.structs import replace

from turnstep.effects import CodeBlock, ToolSchema
from turnstep.kernel import (
    Above,
    ActionSpec,
    Arg,
    Below,
    ConsentSpec,
    Edge,
    Equals,
    FlowSpec,
    FormSpec,
    Has,
    Idle,
    In,
    Key,
    Limits,
    Member,
    Memory,
    PhaseSpec,
    Summary,
    ToolSpec,
)
from turnstep.kernel.versions import RULES
from turnstep.specs import host

PARAMETERS = {"type": "object", "properties": {"n": {}, "m": {}}, "required": ["n"]}

_PHASE = itemgetter(0)  # of a tool's place, which is a phase and a name


class Maker:
    """A `small` flow has few parts and low limits, so that all of its runs can be tried."""

    def __init__(self, random, features, *, small):
        self.random, self.features, self.small = random, features, small
        self.keys = ("x", "y") if self.has("two_keys") else ("x",)
        names = "abc" if self.has("third_phase") else "ab"
        front, back = ("front", "back") if self.has("team") else ("", "")
        self.member_of = dict.fromkeys(names + "d" * (not small), back) | {"a": front}
        self.subflows = ["s"] * self.has("subflow") + ["t"] * self.has("second_subflow")
        for name in self.subflows:
            self.member_of |= {f"{name}{n}": name for n in range(random.choice([1, 1, 2]))}
        self.forms = ["form"] * self.has("form")
        # Features bear on each other where they meet, so most of them go to one phase.
        self.busiest = random.choice(list(self.member_of))

    def has(self, feature):
        return feature in self.features

    def chance(self, odds):
        return self.random.random() < odds

    def some(self, items, odds=0.5):
        return tuple(item for item in items if self.chance(odds))

    def few(self, items, count, phase_of):
        """The busiest phase's come first, but not always."""
        shuffled = self.random.sample(list(items), len(items))
        if self.chance(0.8):
            shuffled.sort(key=lambda item: phase_of(item) != self.busiest)
        return shuffled[:count]

    def bearers(self, feature, items, phase_of=lambda item: item):
        """Those of the items that get a feature, if the flow has it."""
        count = self.random.choice([1, 1, 2] if self.small else [1, 2, 3, 4])
        return self.few(items, count * self.has(feature), phase_of)

    def near(self, phase):
        """The phases that this one's code and edges can name."""
        return [name for name, its in self.member_of.items() if its == self.member_of[phase]]

    def other(self, phase):
        others = [name for name in self.near(phase) if name != phase]
        return self.random.choice(others) if others and self.chance(0.9) else phase

    def test(self, subject):
        other = Key(self.random.choice(self.keys))
        tests = [Equals(subject, "gold")] if isinstance(subject, Arg) else [Has(subject)]
        if self.has("values"):
            tests += [Equals(subject, 1), Above(subject, 2), Below(subject, 3)]
            tests += [In(subject, ["gold", 1])] * (not self.has("rules_1"))
        if self.has("key_against_key") or isinstance(subject, Arg):
            tests += [kind(subject, other) for kind in (Equals, In, Above, Below)]
        return self.random.choice(tests)

    def condition(self, *, on_arguments=False):
        choice = self.random.choice
        key = choice(self.subflows) if self.subflows and self.chance(0.2) else choice(self.keys)
        test, other = self.test(Arg("n") if on_arguments else key), self.test(self.keys[-1])
        return choice([test, test, test, test, ~test, ~test, test & other, test | other])

    def sets(self):
        if self.has("no_sets") and self.chance(0.5):
            return None
        return self.keys if self.chance(0.1) else self.some([self.random.choice(self.keys)], 0.7)

    def tools(self, places):
        """A tool for each pair of a phase and a name. One name may have other options elsewhere."""
        options = {place: {"sets": self.sets()} for place in places}
        questions = ["Do {n}?", "Do {n}?", "{x}?", True]
        makers = {
            "when": self.condition,
            "once": lambda: True,
            "approval": lambda: True,
            "guard": lambda: True,
            "allow": lambda: self.condition(on_arguments=True),
            "once_per": lambda: self.random.choice([("n",), ("n",), ("n", "m")]),
            "confirm": lambda: self.random.choice(questions),
            "consumes": lambda: (self.random.choice(self.keys),),
        }
        for option, make in makers.items():
            for place in self.bearers(option, places, _PHASE):
                options[place][option] = make()
        for place in self.bearers("goes_to", places, _PHASE):
            options[place]["goes_to"] = (self.other(place[0]),)
        for place in self.bearers("ensures", places, _PHASE):
            options[place]["ensures"] = (options[place]["sets"] or ())[:1]
        for each in options.values():
            each["idempotent"] = self.has("crash") and self.chance(0.5)
            each["approval_timeout"] = 60 if self.has("expiry") and "approval" in each else None
        return {at: ToolSpec(ToolSchema(at[1], "", PARAMETERS), **o) for at, o in options.items()}

    def phases(self):
        """The phases, and the forms that they all offer."""
        choice, names = self.random.choice, list(self.member_of)
        every = [(phase, tool) for phase in names for tool in ("look", "pay")]
        places = self.few(every, choice([1, 2, 2, 3] if self.small else [3, 5, 6]), _PHASE)
        tools = self.tools([*places, *(("a", name) for name in self.forms)])
        options = {name: {"code": (), "actions": (), "guardrails": ()} for name in names}
        lists = {
            "handler": ("code", lambda: "handler"),
            "hook": ("code", lambda: choice(["on_enter", "on_exit"])),
            "after_reply": ("code", lambda: choice(["after_reply", "flow_after_reply"])),
            "action": ("actions", lambda: self.action(choice(["enter", "exit"]))),
            "turn_end": ("actions", lambda: self.action("turn_end")),
            "on_message": ("guardrails", lambda: choice(["on_message", "flow_on_message"])),
            "before_reply": ("guardrails", lambda: "before_reply"),
        }
        for feature, (option, make) in lists.items():
            for name in self.bearers(feature, names):
                options[name][option] += (make(),)
        settings = {
            "digression": {"anywhere": True},
            "say": {"say": "Hello."},
            "idle": {"idle": Idle(9, choice([None, "There?"]))},
            "output": {"output": {"type": "string"}},
            "code_block": {"blocks": (CodeBlock("live", 5, "live"),)},
            "summary": {"context": choice(["append", "reset_with_summary"])},
            "silent": {"silent": True, "idle": None, "output": None},
        }
        for feature, setting in settings.items():
            for name in self.bearers(feature, names):
                options[name] |= setting
        phases = [self.phase(name, options[name], tools) for name in names]
        return phases, [self.form(tools["a", name]) for name in self.forms]

    def phase(self, name, options, tools):
        member, is_silent = self.member_of[name], options.get("silent")
        may_end = self.has("final") or (member in self.subflows and self.chance(0.3))
        final = may_end and name == self.near(name)[-1] != "a" and not is_silent
        own = [tool for at, tool in tools.items() if at[0] == name and at[1] not in self.forms]
        roams = self.has("no_goes_to") and self.chance(0.7)
        return PhaseSpec(
            name,
            tools=tuple(each for each in own if not is_silent and not (final and each.confirm)),
            goes_to=None if roams else self.some([self.other(name)]),
            sets=self.sets(),
            initial=name == "a",
            final=final,
            member=member,
            **options,
        )

    def action(self, moment):
        return ActionSpec(moment, moment, self.has("crash") and self.chance(0.5), sets=self.sets())

    def form(self, tool):
        when = {"m": self.condition()} if self.chance(0.15) else {}
        checks, ask = self.some(["n"], 0.3), dict.fromkeys(self.some(["n"], 0.3), "Which?")
        return FormSpec(tool, ask, checks, when)

    def edges(self, phases):
        sources = [each.name for each in phases if not each.final]
        kinds = {
            "automatic_edge": lambda: {"when": self.condition()},
            "guarded_edge": lambda: {
                "on": self.random.choice(["look", "next", None]),
                "when": self.condition(),
                "tool_only": True,
            },
            "named_edge": lambda: {"on": self.random.choice(["next", "next", "look"])},
            "signal_edge": lambda: {"signal": "ring", "when": self.seldom_condition()},
            "timed_edge": lambda: {"after": 60, "when": self.seldom_condition()},
        }
        edges = [
            Edge(source, self.other(source), **make())
            for kind, make in kinds.items()
            for source in self.bearers(kind, sources)
        ]
        edges += self.ways_in(phases, edges)
        waiting = self.bearers("requires_user_turn", edges, lambda edge: edge.source)
        return [replace(edge, requires_user_turn=edge in waiting) for edge in edges]

    def seldom_condition(self):
        return self.condition() if self.chance(0.4) else None

    def ways_in(self, phases, edges):
        """An edge to each phase that nothing else leads to, from one that comes before it."""
        entered = {edge.target for edge in edges if edge.source < edge.target}
        for phase in phases:
            code = [phase.goes_to or ()] * bool({*phase.code} - {"on_enter", "on_exit"})
            targets = [t for each in (*code, *(t.goes_to for t in phase.tools)) for t in each]
            entered.update(target for target in targets if phase.name < target)
        for phase in phases:
            earlier = [name for name in self.near(phase.name) if name < phase.name]
            if earlier and phase.name not in entered and not phase.anywhere:
                way = {"on": f"to_{phase.name}"} if self.chance(0.6) else {"when": self.condition()}
                yield Edge(self.random.choice(earlier), phase.name, **way)

    def members(self):
        judge = self.random.choice(["model", "code"]) if self.has("judge") else "none"
        consent = ConsentSpec(judge=judge, within=60 if self.has("expiry") else None)
        for name in dict.fromkeys(self.member_of.values()):
            tasks = [t for t in (*self.forms, *self.subflows) if t != name or self.chance(0.3)]
            yield Member(
                name,
                hybrid=self.has("hybrid"),
                description="A task.",
                entry=next(phase for phase, its in self.member_of.items() if its == name),
                handoff_to={"front": ("back",), "back": self.some(["front"], 0.8)}.get(name, ()),
                parallel_calls=not self.has("serial_calls"),
                consent=consent if self.has("confirm") else ConsentSpec(),
                tasks=self.some(tasks, 0.8),
                is_subflow=name in self.subflows,
            )

    def limits(self):
        if not self.small and self.chance(0.6):
            return Limits()
        choice = self.random.choice
        return Limits(
            model_calls=choice([1, 1, 2]) if self.small and not self.has("team") else 2,
            transitions=choice([1, 2]) if self.has("few_transitions") else 8,
            handoffs=1,
            digressions=choice([1, 2, 2]),
            queued_messages=choice([1, 1, 2]),
            recoveries=1,
        )

    def flow(self):
        phases, forms = self.phases()
        local_keys = self.keys[:1] * self.has("local_data")
        if self.has("rules_1") or (local_keys and self.small and self.chance(0.5)):
            local_keys = None
        types = {"x": {"type": ["integer", "null"]}, "y": {}}
        if local_keys and self.has("state_type") and self.chance(0.5):
            del types["x"]  # Only a phase's own data may then hold it.
        return FlowSpec(
            "random",
            tuple(phases),
            edges=tuple(self.edges(phases)),
            members=tuple(self.members()),
            memories=(Memory(summary=Summary(after=1, keep=0)),) * self.has("summary"),
            starts_at=tuple(self.bearers("starts_at", list(self.member_of)[1:])),
            greet=self.has("greet"),
            on_overlap=self.random.choice(["queue", "queue", "interrupt", "reject"]),
            limits=self.limits(),
            rules=1 if self.has("rules_1") else RULES,
            local_keys=local_keys,
            forms=tuple(forms),
            state_schema={"properties": types} if self.has("state_type") else None,
        )

    def host(self, spec):
        signals = sorted({edge.on or edge.signal or "" for edge in spec.edges} - {""})
        return host(
            signals=self.bearers("signal", signals),
            sets=self.bearers("seeds", self.keys)[:1],
            goes_to=self.bearers("goto", self.member_of),
        )
