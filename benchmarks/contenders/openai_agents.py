"""The OpenAI Agents SDK, with an agent for each phase."""

from pathlib import Path
from typing import Any, NoReturn

from agents import (
    Agent,
    Model,
    ModelResponse,
    RunConfig,
    Runner,
    SessionSettings,
    SQLiteSession,
    Usage,
)
from openai.types.responses import ResponseOutputMessage, ResponseOutputText

from benchmarks.contender import Contender, Talk
from benchmarks.workload import KEPT, SYSTEM, FakeModel, Sent, Turn


class _Fake(Model):
    def __init__(self, model: FakeModel) -> None:
        self._model = model

    async def get_response(
        self, system_instructions: str, input: Any, *_: Any, **__: Any
    ) -> ModelResponse:
        reply = self._model.answer((system_instructions, input))
        text = ResponseOutputText(type="output_text", text=reply, annotations=[])
        message = ResponseOutputMessage(
            type="message", id="__fake_id__", role="assistant", status="completed", content=[text]
        )
        return ModelResponse([message], Usage(), None)

    def stream_response(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("The workload does not stream.")


class _Agents(Contender):
    async def open(self) -> None:
        fake = _Fake(self.model)
        self.agents = {name: Agent(name, instructions=SYSTEM[name], model=fake) for name in SYSTEM}
        self.config = RunConfig(tracing_disabled=True)

    def read(self, request: Any) -> Sent:
        system, items = request
        return [("system", system), *[(each["role"], _text(each["content"])) for each in items]]


class Default(_Agents):
    """Its own session, which is SQLite in memory unless it is given a file."""

    name = "OpenAI Agents"

    def __init__(self, path: Path | str = ":memory:") -> None:
        super().__init__()
        self._path = path

    async def conversation(self, id: str) -> Talk:
        session = SQLiteSession(id, self._path, session_settings=SessionSettings(limit=KEPT))
        self.callback(session.close)

        async def talk(turn: Turn) -> str:
            agent = self.agents[turn.phase]
            result = await Runner.run(agent, turn.text, session=session, run_config=self.config)
            return result.final_output

        return talk


class Tuned(_Agents):
    """No session: the host keeps the window, as plain dicts."""

    name = "OpenAI Agents, tuned"

    async def conversation(self, id: str) -> Talk:
        messages: list[Any] = []

        async def talk(turn: Turn) -> str:
            messages.append({"role": "user", "content": turn.text})
            result = await Runner.run(self.agents[turn.phase], messages, run_config=self.config)
            messages.append({"role": "assistant", "content": result.final_output})
            del messages[:-KEPT]
            return result.final_output

        return talk


def _text(content: str | list[dict[str, str]]) -> str:
    return content if isinstance(content, str) else "".join(part["text"] for part in content)
