"""Pydantic AI. It has no store: the host keeps the messages."""

from typing import Any

from pydantic_ai import Agent, RunContext
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.usage import RequestUsage

from benchmarks.contender import Contender, Talk
from benchmarks.workload import KEPT, SYSTEM, Sent, Turn

_ROLES = {"request": "user", "response": "assistant"}


class _PydanticAI(Contender):
    def fake(self) -> FunctionModel:
        async def answer(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
            reply = self.model.answer((info.instructions, messages[:]))
            # Given no usage, FunctionModel would spend time on estimating it.
            return ModelResponse([TextPart(reply)], usage=RequestUsage(input_tokens=1))

        return FunctionModel(answer)

    def read(self, request: Any) -> Sent:
        system, messages = request
        said = [(_ROLES[each.kind], part.content) for each in messages for part in each.parts]
        return [("system", system), *said]


class Default(_PydanticAI):
    """One agent, with instructions that follow the phase and a history processor."""

    name = "Pydantic AI"

    async def open(self) -> None:
        async def instructions(ctx: RunContext[str]) -> str:
            return SYSTEM[ctx.deps]

        async def window(messages: list[ModelMessage]) -> list[ModelMessage]:
            return messages[-KEPT - 1 :]

        self.agent = Agent(
            self.fake(),
            deps_type=str,
            instructions=instructions,
            capabilities=[ProcessHistory(window)],
        )

    async def conversation(self, id: str) -> Talk:
        messages: list[ModelMessage] = []

        async def talk(turn: Turn) -> str:
            result = await self.agent.run(turn.text, message_history=messages, deps=turn.phase)
            messages[:] = result.all_messages()
            return result.output

        return talk


class Tuned(_PydanticAI):
    """An agent with fixed instructions for each phase, and the host keeps the window."""

    name = "Pydantic AI, tuned"

    async def open(self) -> None:
        self.agents = {
            phase: await self.enter_async_context(Agent(self.fake(), name=phase, instructions=text))
            for phase, text in SYSTEM.items()
        }

    async def conversation(self, id: str) -> Talk:
        messages: list[ModelMessage] = []

        async def talk(turn: Turn) -> str:
            result = await self.agents[turn.phase].run(turn.text, message_history=messages)
            messages[:] = result.all_messages()[-KEPT:]
            return result.output

        return talk
