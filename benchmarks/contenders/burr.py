"""Apache Burr, with no tracker."""

from pathlib import Path

from burr.core import Application, ApplicationBuilder, State, action, when
from burr.core.graph import Graph, GraphBuilder
from burr.core.persistence import SQLitePersister

from benchmarks.contender import Contender, Talk
from benchmarks.workload import KEPT, PHASES, SYSTEM, Turn


class _Burr(Contender):
    graph: Graph
    persister: SQLitePersister | None = None
    kept = slice(-KEPT, None)  # the messages that stay in the state

    def application(self, id: str) -> Application:
        builder = ApplicationBuilder().with_graph(self.graph).with_identifiers(app_id=id)
        if self.persister is not None:
            builder = builder.with_state_persister(self.persister)
        return builder.with_state(messages=[]).with_entrypoint("hear").build()

    def persist(self, path: Path) -> None:
        self.persister = self.enter_context(SQLitePersister.from_values(str(path)))
        self.persister.connection.executescript("PRAGMA journal_mode = WAL; PRAGMA fullfsync = ON")
        self.persister.initialize()


class Default(_Burr):
    """One action hears the user, the phase's own answers, and both use `append`."""

    name = "Burr"

    async def open(self) -> None:
        @action(reads=["messages"], writes=["messages", "phase"])
        def hear(state: State, text: str, phase: str) -> State:
            trimmed = state.update(messages=state["messages"][self.kept], phase=phase)
            return trimmed.append(messages={"role": "user", "content": text})

        @action(reads=["messages"], writes=["messages"])
        def answer(state: State, system: str) -> State:
            window = state["messages"][-KEPT - 1 :]
            reply = self.model.answer([{"role": "system", "content": system}, *window])
            return state.append(messages={"role": "assistant", "content": reply})

        self.graph = (
            GraphBuilder()
            .with_actions(hear=hear, **{name: answer.bind(system=SYSTEM[name]) for name in PHASES})
            .with_transitions(*[("hear", name, when(phase=name)) for name in PHASES])
            .with_transitions((list(PHASES), "hear"))
            .build()
        )

    async def conversation(self, id: str) -> Talk:
        app = self.application(id)

        async def talk(turn: Turn) -> str:
            inputs = {"text": turn.text, "phase": turn.phase}
            _, _, state = app.run(halt_after=list(PHASES), inputs=inputs)
            return state["messages"][-1]["content"]

        return talk


class OneAction(_Burr):
    """The whole turn is one action, and one call of `step`."""

    name = "Burr, one action"
    updated = staticmethod(State.update)

    async def open(self) -> None:
        @action(reads=["messages"], writes=["messages", "phase"])
        def hear(state: State, text: str, phase: str) -> State:
            system = {"role": "system", "content": SYSTEM[phase]}
            messages, said = state["messages"], {"role": "user", "content": text}
            reply = self.model.answer([system, *messages[-KEPT:], said])
            messages = [*messages, said, {"role": "assistant", "content": reply}]
            return self.updated(state, messages=messages[self.kept], phase=phase)

        builder = GraphBuilder().with_actions(hear=hear)
        self.graph = builder.with_transitions(("hear", "hear")).build()

    async def conversation(self, id: str) -> Talk:
        app = self.application(id)

        async def talk(turn: Turn) -> str:
            _, _, state = app.step(inputs={"text": turn.text, "phase": turn.phase})
            return state["messages"][-1]["content"]

        return talk


class Tuned(OneAction):
    """`update` makes a deep copy of the value that it replaces, and a new `State` does not."""

    name = "Burr, tuned"

    @staticmethod
    def updated(state: State, **values: object) -> State:
        return State(values)


class DefaultOnSqlite(Default):
    kept = slice(None)

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.persist(path)


class TunedOnSqlite(Tuned):
    kept = slice(None)

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.persist(path)


class WindowOnSqlite(TunedOnSqlite):
    """Its state has only the window. Older messages are left scattered over its earlier rows."""

    name = "Burr, tuned, window only"
    kept = slice(-KEPT, None)
