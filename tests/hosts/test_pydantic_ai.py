import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from tests.hosts.flows import INTERVIEW, SHOP, on_runtime
from turnstep import Flow, Memory, Phase, RejectedError, SetupError, TurnError
from turnstep.adapters.hosts.pydantic_ai import run_turn
from turnstep.kernel import State, decode, encode, retained

pytestmark = pytest.mark.xdist_group("pydantic_ai")

CHAT = Flow("chat", phases=[Phase("talk", "Talk.")])


def fake_agent(script, **options):
    """An agent, and a list of the instructions and texts that its model is sent."""
    lines, sent = iter(script), []

    async def answer(messages, info):
        texts = [getattr(part, "content", None) for each in messages for part in each.parts]
        sent.append((info.instructions, texts))
        line = next(lines)
        if isinstance(line, Exception):
            raise line
        return ModelResponse([TextPart(line) if isinstance(line, str) else line])

    return Agent(FunctionModel(answer), **options), sent


async def test_the_transcript_is_the_runtimes():
    agent, sent = fake_agent(INTERVIEW.script)
    state, transcript = None, []
    for text in INTERVIEW.messages:
        result, state = await run_turn(agent, INTERVIEW.flow, text, state)
        state = decode(encode(state), State).unwrap()
        transcript += [part.content for each in result.new_messages() for part in each.parts]

    expected = await on_runtime(INTERVIEW)
    assert transcript == [message.text for message in expected.transcript]
    assert sent == [(r.system, [m.text for m in r.messages]) for r in expected.requests]
    with pytest.raises(RejectedError, match="has ended"):
        await run_turn(agent, INTERVIEW.flow, "More", state)


async def test_the_agent_keeps_its_instructions_tools_and_output_type():
    class Quote(BaseModel):
        euros: int

    def cost(ctx: RunContext[int]) -> int:
        return ctx.deps

    def handler(ctx):
        ctx.state["deps"] = ctx.deps

    script = [ToolCallPart("cost"), ToolCallPart("final_result", {"euros": 40})]
    agent, sent = fake_agent(script, instructions="Be brief.", tools=[cost], output_type=Quote)
    flow = Flow("quote", phases=[Phase("talk", "Quote.", handler=handler)])
    result, state = await run_turn(agent, flow, "How much?", deps=40)
    assert result.output == Quote(euros=40) and state.data == {"deps": 40}
    assert sent[1][0].split() == ["Be", "brief.", "Quote."] and sent[1][1][-1] == 40
    assert [message.text for message in retained(state)] == ["How much?", '{"euros":40}']


@pytest.mark.parametrize("window", [1, 2, 3, 4, 5, 6])
@pytest.mark.parametrize("keep_first", [True, False])
async def test_a_window_bounds_the_history(window, keep_first):
    memory = Memory("main", window=window, keep_first=keep_first)
    flow = Flow("chat", phases=[Phase("talk", "Talk.")], memories=[memory])
    agent, sent = fake_agent([f"a{n}" for n in range(6)])
    state = None
    for n in range(6):
        _, state = await run_turn(agent, flow, f"u{n}", state)
    texts = sent[-1][1]
    first = ["u0"] if keep_first else []
    everything = [f"{role}{n}" for n in range(6) for role in "ua"][:-1]
    assert texts == first + everything[len(first) - len(texts) :]
    assert window - 2 <= len(texts) <= max(window, len(first) + 1)


async def test_after_a_failure_the_old_state_goes_on_even_under_a_changed_flow():
    agent, sent = fake_agent(["A", OSError("no route"), "B"])
    _, state = await run_turn(agent, CHAT, "one")
    with pytest.raises(OSError, match="no route"):
        await run_turn(agent, CHAT, "two", state)
    changed = Flow("chat", phases=[Phase("speak", "Speak.")], renamed={"talk": "speak"})
    await run_turn(agent, changed, "two", state)
    assert sent[-1] == ("Speak.", ["one", "A", "two"])


async def test_what_cannot_work_is_refused():
    agent, sent = fake_agent([])
    with pytest.raises(SetupError, match="'browse' offers tools"):
        await run_turn(agent, SHOP.flow, "Hi")
    with pytest.raises(RejectedError, match="blank"):
        await run_turn(agent, CHAT, " ")
    with pytest.raises(TurnError) as caught:
        await run_turn(agent, Flow("f", phases=[Phase("p", "P.", handler=lambda ctx: 1 / 0)]), "Hi")
    assert isinstance(caught.value.__cause__, ZeroDivisionError) and not sent
