"""turnstep: its kernel under the smallest host, and its Runtime."""

from pathlib import Path

from returns.result import Result, Success

from benchmarks.contender import Contender, Talk
from benchmarks.workload import IDENTITY, INSTRUCTIONS, WINDOW, FakeModel, Sent, Turn
from turnstep import Flow, Memory, Phase, Runtime, SimpleBlock
from turnstep.effects import CallModel, ModelReply, Problem, Request, Say, Text
from turnstep.kernel import Done, Start, State, UserSaid, initial_state, step

WINDOWED = Memory(window=WINDOW, keep_first=False)


def support(memory: Memory = WINDOWED) -> Flow:
    phases = [Phase(name, text) for name, text in INSTRUCTIONS.items()]
    return Flow(
        "support", phases, base_blocks=[SimpleBlock("identity", IDENTITY)], memories=[memory]
    )


def sent(request: Request) -> Sent:
    return [("system", request.system), *[(each.role, each.text) for each in request.messages]]


class KernelHost:
    """Message in, request out, reply in. It keeps no journal."""

    def __init__(self, state: State, model: FakeModel) -> None:
        self.state = state
        self._model = model

    async def talk(self, turn: Turn) -> str:
        state, effects = step(self.state, UserSaid(turn.text, None, turn.moves_to))
        for effect in effects:
            if type(effect) is CallModel:
                reply = ModelReply((Text(self._model.answer(effect.request)),))
                self.state, effects = step(state, Done(effect.id, reply))
        for effect in effects:
            if type(effect) is Say:
                return effect.text
        raise RuntimeError(f"The turn ended in {effects} and said nothing.")


class Kernel(Contender):
    name = "turnstep kernel"
    read = staticmethod(sent)

    def __init__(self, memory: Memory = WINDOWED) -> None:
        super().__init__()
        self.spec = support(memory).spec

    def host(self) -> KernelHost:
        return KernelHost(step(initial_state(self.spec), Start())[0], self.model)

    async def conversation(self, id: str) -> Talk:
        return self.host().talk


class FakeAdapter:
    def __init__(self, model: FakeModel) -> None:
        self._model = model

    async def complete(self, request: Request, *_: object) -> Result[ModelReply, Problem]:
        return Success(ModelReply((Text(self._model.answer(request)),)))


class Hosted(Contender):
    name = "turnstep Runtime, memory store"
    read = staticmethod(sent)
    store = "memory:"

    async def open(self) -> None:
        runtime = Runtime(support(), model=FakeAdapter(self.model), store=self.store)
        self.runtime = await self.enter_async_context(runtime)

    async def conversation(self, id: str) -> Talk:
        chat = self.runtime.conversation(id)

        async def talk(turn: Turn) -> str:
            return (await chat.send(turn.text, transition_to=turn.moves_to)).text

        return talk


class OnSqlite(Hosted):
    name = "turnstep Runtime, SQLite"

    def __init__(self, path: Path, synchronous: str = "full") -> None:
        super().__init__()
        self.store = f"sqlite:///{path}?synchronous={synchronous}"
