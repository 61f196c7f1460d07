"""Apache Burr, with an action for each phase and no tracker."""

from burr.core import ApplicationBuilder, State, action, when
from burr.core.graph import GraphBuilder

from benchmarks.contender import Contender, Talk
from benchmarks.workload import KEPT, PHASES, SYSTEM, Turn


class Default(Contender):
    """As its chatbot guide has it: one action hears, another answers, and both `append`."""

    name = "Burr"

    async def open(self) -> None:
        @action(reads=["messages"], writes=["messages", "phase"])
        def hear(state: State, text: str, phase: str) -> State:
            kept = state.update(messages=state["messages"][-KEPT:], phase=phase)
            return kept.append(messages={"role": "user", "content": text})

        @action(reads=["messages"], writes=["messages"])
        def answer(state: State, system: str) -> State:
            reply = self.model.answer([{"role": "system", "content": system}, *state["messages"]])
            return state.append(messages={"role": "assistant", "content": reply})

        self.graph = (
            GraphBuilder()
            .with_actions(hear=hear, **{name: answer.bind(system=SYSTEM[name]) for name in PHASES})
            .with_transitions(*[("hear", name, when(phase=name)) for name in PHASES])
            .with_transitions((list(PHASES), "hear"))
            .build()
        )

    async def conversation(self, id: str) -> Talk:
        builder = ApplicationBuilder().with_graph(self.graph).with_identifiers(app_id=id)
        app = builder.with_state(messages=[]).with_entrypoint("hear").build()

        async def talk(turn: Turn) -> str:
            inputs = {"text": turn.text, "phase": turn.phase}
            _, _, state = app.run(halt_after=list(PHASES), inputs=inputs)
            return state["messages"][-1]["content"]

        return talk


class Trimmed(Contender):
    """One action and one `step` a turn, on a history that is trimmed to the window."""

    name = "Burr, one action"

    @staticmethod
    def updated(state: State, **values: object) -> State:
        return state.update(**values)

    async def open(self) -> None:
        @action(reads=["messages"], writes=["messages", "phase"])
        def converse(state: State, text: str, phase: str) -> State:
            messages = [*state["messages"], {"role": "user", "content": text}]
            reply = self.model.answer([{"role": "system", "content": SYSTEM[phase]}, *messages])
            messages.append({"role": "assistant", "content": reply})
            return self.updated(state, messages=messages[-KEPT:], phase=phase)

        builder = GraphBuilder().with_actions(converse=converse)
        self.graph = builder.with_transitions(("converse", "converse")).build()

    def builder(self, id: str) -> ApplicationBuilder:
        builder = ApplicationBuilder().with_graph(self.graph).with_identifiers(app_id=id)
        return builder.with_state(messages=[]).with_entrypoint("converse")

    async def conversation(self, id: str) -> Talk:
        app = self.builder(id).build()

        async def talk(turn: Turn) -> str:
            _, _, state = app.step(inputs={"text": turn.text, "phase": turn.phase})
            return state["messages"][-1]["content"]

        return talk


class Tuned(Trimmed):
    """`update` makes a deep copy of the value that it replaces, and a new `State` does not."""

    name = "Burr, tuned"

    @staticmethod
    def updated(state: State, **values: object) -> State:
        return State(values)
