"""Every HTTP adapter keeps the contract, and the contract catches adapters that do not."""

import asyncio
from contextlib import suppress

import pytest
from returns.result import Failure, Success

from tests.models.strict_server import KEY, Reply, call
from turnstep.adapters.models import (
    AnthropicModel,
    GeminiModel,
    OllamaModel,
    OpenAIChatModel,
    OpenAIModel,
)
from turnstep.effects import ModelReply, Opaque, Problem, Usage
from turnstep.specs import model_contract
from turnstep.specs.model_contract import ModelContract

ADAPTERS = [AnthropicModel, GeminiModel, OllamaModel, OpenAIChatModel, OpenAIModel]


class TestHostedModels(ModelContract):
    @pytest.fixture(params=ADAPTERS)
    def make(self, request, server):
        name = "gemini-3" if request.param is GeminiModel else "some-model"
        return lambda key: request.param(name, api_key=key, base_url=f"{server.url}/v1")

    @pytest.fixture
    def connect(self, make, server):
        server.otherwise = lambda asked: Reply(
            "Hello there.", [call("lookup", order=7)] if asked.tools else [], thinking=True
        )
        yield lambda: make(KEY)
        assert server.refusals == []

    @pytest.fixture
    def connect_broken(self, make):
        return lambda: make("wrong-key")


class Fake:
    """Keeps the contract, but for one flaw."""

    def __init__(self, flaw):
        self.flaw = flaw

    async def complete(self, request, params, on_text):
        with suppress(*[asyncio.CancelledError] * (self.flaw == "CancelledError")):
            await asyncio.sleep(0)
        if on_text:
            on_text("Hel" if self.flaw == "streamed" else "Hello")
        if self.flaw == "changed its arguments":
            params["seen"] = True
        if self.flaw == "valid request failed" and any(m.calls for m in request.messages):
            return Failure(Problem("invalid", "No tools were declared."))
        hello = ModelReply.of("Hello")
        return {
            "Expected Success": hello,
            "no text": Success(ModelReply.of()),
            "stored as JSON": Success(ModelReply.of(Opaque("fake", object()), "Hello")),
            "needs its origin": Success(ModelReply.of(Opaque("", {}), "Hello")),
            "includes cached": Success(ModelReply(hello.parts, usage=Usage(1, cache_read=9))),
        }.get(self.flaw, Success(hello))


async def run_rules(model):
    for rule in model_contract._RULES:
        await rule(model)


async def test_a_sound_fake_keeps_every_rule():
    await run_rules(Fake(None))


@pytest.mark.parametrize(
    "flaw",
    [
        "CancelledError",
        "streamed",
        "changed its arguments",
        "valid request failed",
        "Expected Success",
        "no text",
        "stored as JSON",
        "needs its origin",
        "includes cached",
    ],
)
async def test_the_contract_names_each_flaw(flaw):
    with pytest.raises(AssertionError, match=flaw):
        await run_rules(Fake(flaw))


def test_the_contract_catches_a_missing_call_and_a_missing_failure():
    with pytest.raises(AssertionError, match="Expected one call"):
        ModelContract().test_tool_call(lambda: Fake(None))
    with pytest.raises(AssertionError, match="Expected Failure"):
        ModelContract().test_failure(lambda: Fake(None))
