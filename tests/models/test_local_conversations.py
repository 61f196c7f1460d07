"""Whole conversations through the runtime, with real local models."""

import os

import pytest

from tests.cli.command import turnstep
from tests.models.weights import require_weights
from turnstep import Flow, Model, Phase, Runtime, tool
from turnstep.adapters.models import local_files

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("local")]


async def test_the_small_model_recalls_the_first_of_five_turns():
    require_weights()
    flow = Flow("names", [Phase("talk", "Remember the user's name.")])
    async with Runtime(flow, model=Model("local", {"temperature": 0, "max_tokens": 30})) as runtime:
        chat = runtime.conversation()
        for said in (
            "My name is Alice.",
            "What is 2 + 2?",
            "Name a colour.",
            "What is the capital of France?",
        ):
            await chat.send(said)
        reply = await chat.send("What's my name?")
    assert reply.turn == 5
    assert "Alice" in reply.text


large = pytest.mark.skipif(
    os.environ.get("TURNSTEP_TEST_LARGE") != "1",
    reason="Set TURNSTEP_TEST_LARGE=1 to run a model that takes 6 GB of disk and 9 GB of memory.",
)


@large
@pytest.mark.timeout(1800)
def test_the_large_model_moves_the_booking_on_by_a_tool(tmp_path):
    require_weights(local_files.LARGE)
    said = "A table for two on Friday, please."
    done = turnstep("chat", "booking", "--model", "local", input=said, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "[phase: day -> time]" in done.stderr


@large
@pytest.mark.timeout(1800)
async def test_the_large_model_calls_a_tool_and_uses_its_result():
    require_weights(local_files.LARGE)
    asked = []

    @tool
    def order_status(order: int) -> str:
        """Find out where an order is."""
        asked.append(order)
        return "It is in Lisbon."

    flow = Flow(
        "shop", [Phase("help", "Help with orders, using your tools.", tools=[order_status])]
    )
    model = Model("local", {"temperature": 0}, timeout=600)
    async with Runtime(flow, model=model) as runtime:
        *updates, reply = [u async for u in runtime.conversation().stream("Where is order 4711?")]
    assert asked == [4711]
    assert "Lisbon" in reply.text
    assert "tool_call" not in "".join(getattr(update, "text", "") for update in updates)
