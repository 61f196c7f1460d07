"""@prompt and build_agent, against a fake model."""

from dataclasses import dataclass

import pytest
from returns.result import Failure, Success

from tests.authoring.test_standalone import Library
from turnstep import (
    FlowError,
    Identity,
    RejectedError,
    SetupError,
    Template,
    TurnError,
    blocks,
    build_agent,
    prompt,
)
from turnstep.effects import ModelReply, Problem


class FakeModel:
    def __init__(self, *replies):
        self.replies, self.requests = list(replies), []

    async def complete(self, request, params, on_text):
        self.requests.append(request)
        reply = self.replies.pop(0)
        return Failure(reply) if isinstance(reply, Problem) else Success(ModelReply.of(reply))


@dataclass
class Rating:
    stars: int


async def test_a_flows_prompt_goes_into_a_prompt_function():
    model = FakeModel("Shh.")

    @prompt(model=model)
    async def answer(system: str, said: str, tone: str = "calm") -> str:
        """{system}

        Be {tone}, as in {"a": 1} or {{tone}}: {said}"""

    assembled = await Library().start()
    assert await answer(assembled.text, said="{system}") == "Shh."
    sent = model.requests[0].messages[0].text
    assert sent == assembled.text + '\n\nBe calm, as in {"a": 1} or {tone}: {system}'


async def test_blocks_go_above_or_below_and_the_return_type_is_read():
    model = FakeModel('```json\n{"stars": 4}\n```', "four", Problem("refused", "No."))

    @blocks(Identity("a critic"))
    @prompt(model=model)
    @blocks(Template("Judge {film}."))
    async def rate(film: str) -> Rating:
        """Rate {film}."""

    assert await rate("Up") == Rating(4)
    assert model.requests[0].system.startswith("You are a critic.\n\nJudge Up.\n\nRespond with")
    for words in ("does not fit the return type", "No."):
        with pytest.raises(TurnError, match=words):
            await rate("Up")


async def test_a_faulty_prompt_function(monkeypatch):
    async def greet(name):
        """Greet {nmae}."""

    with pytest.raises(FlowError, match=r"uses \{nmae\}"):
        prompt(greet)
    with pytest.raises(FlowError, match="no docstring"):
        prompt()(lambda: None)
    greet.__doc__ = "Greet {name}."
    monkeypatch.delenv("TURNSTEP_MODEL", raising=False)
    with pytest.raises(SetupError, match="No model is named"):
        await prompt(greet)("Ada")


async def test_an_agent_answers_in_the_form_that_it_was_asked_in():
    model = FakeModel("One.", "Two.", "Three.")
    async with await build_agent(flow=Library(), model=model) as agent:
        assert await agent.ainvoke("a") == "One."
        asked = {"messages": [{"role": "user", "content": "b"}]}
        answered = await agent.ainvoke(asked)
        assert answered == {
            "messages": [*asked["messages"], {"role": "assistant", "content": "Two."}]
        }
        await agent.ainvoke({"messages": [*answered["messages"], ("user", "c")]})
        for wrong in ({}, {"messages": []}, answered, {"messages": [{"role": "user"}]}):
            with pytest.raises(RejectedError):
                await agent.ainvoke(wrong)
    assert [message.text for message in model.requests[-1].messages] == [
        "a",
        "One.",
        "b",
        "Two.",
        "c",
    ]
    assert model.requests[-1].system.endswith("Say hello.")


def test_an_agent_can_be_built_before_there_is_a_loop_or_a_model():
    assert build_agent(flow=Library()).chat is not None
