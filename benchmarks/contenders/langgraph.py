"""LangGraph, through its blocking calls, which are its faster ones."""

import operator
import sqlite3
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from benchmarks.contender import Contender, Talk
from benchmarks.workload import KEPT, PHASES, SYSTEM, Sent, Turn

_ROLES = {"system": "system", "human": "user", "ai": "assistant"}


class _Chat(MessagesState):
    phase: str


class _Window(TypedDict):
    messages: list[dict[str, str]]
    phase: str


class _Transcript(TypedDict):
    messages: Annotated[list[dict[str, str]], operator.add]
    phase: str


def _saver(path: Path, owner: Contender) -> SqliteSaver:
    db = sqlite3.connect(path, check_same_thread=False)
    owner.callback(db.close)
    db.execute("PRAGMA fullfsync = ON")
    return SqliteSaver(db)


class Default(Contender):
    """`MessagesState`, a node for each phase, and a checkpointer."""

    name = "LangGraph"
    trims = True

    def checkpointer(self) -> Any:
        return InMemorySaver()

    async def open(self) -> None:
        def answer(system: str, state: _Chat) -> dict[str, Any]:
            messages = state["messages"]
            reply = self.model.answer([SystemMessage(system), *messages[-KEPT - 1 :]])
            old = messages[: 1 - KEPT] if self.trims else []
            return {"messages": [*[RemoveMessage(each.id) for each in old], AIMessage(reply)]}

        builder = StateGraph(_Chat)
        for phase in PHASES:
            builder.add_node(phase, partial(answer, SYSTEM[phase]))
        builder.add_conditional_edges(START, lambda state: state["phase"], list(PHASES))
        self.graph = builder.compile(self.checkpointer())

    async def conversation(self, id: str) -> Talk:
        config = {"configurable": {"thread_id": id}}

        async def talk(turn: Turn) -> str:
            said = {"messages": [{"role": "user", "content": turn.text}], "phase": turn.phase}
            return self.graph.invoke(said, config)["messages"][-1].content

        return talk

    def read(self, request: list[BaseMessage]) -> Sent:
        return [(_ROLES[each.type], each.content) for each in request]


class Tuned(Contender):
    """One node, plain dicts and no checkpointer: the host keeps the window."""

    name = "LangGraph, tuned"

    async def open(self) -> None:
        self.graph = self.builder(_Window).compile()

    def builder(self, schema: type) -> StateGraph:
        def answer(state: Any) -> dict[str, Any]:
            system = {"role": "system", "content": SYSTEM[state["phase"]]}
            reply = self.model.answer([system, *state["messages"][-KEPT - 1 :]])
            return {"messages": [{"role": "assistant", "content": reply}]}

        return StateGraph(schema).add_node(answer).add_edge(START, "answer")

    async def conversation(self, id: str) -> Talk:
        messages: list[dict[str, str]] = []

        async def talk(turn: Turn) -> str:
            messages.append({"role": "user", "content": turn.text})
            state = self.graph.invoke({"messages": messages, "phase": turn.phase})
            messages.extend(state["messages"])
            del messages[:-KEPT]
            return messages[-1]["content"]

        return talk


class DefaultOnSqlite(Default):
    trims = False

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def checkpointer(self) -> Any:
        return _saver(self._path, self)


class TunedOnSqlite(Tuned):
    """One checkpoint a turn, at its end."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    async def open(self) -> None:
        self.graph = self.builder(_Transcript).compile(_saver(self._path, self))

    async def conversation(self, id: str) -> Talk:
        config = {"configurable": {"thread_id": id}}

        async def talk(turn: Turn) -> str:
            said = {"messages": [{"role": "user", "content": turn.text}], "phase": turn.phase}
            return self.graph.invoke(said, config, durability="exit")["messages"][-1]["content"]

        return talk
