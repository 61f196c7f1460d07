"""What each protocol's replies come back as, whole and streamed."""

import pytest

from tests.models.samples import EVERY_MODEL, HELLO, PROTOCOLS, WITH_TOOLS
from tests.models.strict_server import Reply, call
from turnstep.effects import Model, Opaque, Usage

pytestmark = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def ask(models, server, streamed):
    async def ask(name, answer, request=HELLO):
        server.script(answer)
        fragments = []
        result = await models.call(Model(name), request, fragments.append if streamed else None)
        assert server.refusals == []
        assert server.requests[-1].body.get("stream", False) == streamed
        reply = result.unwrap()
        assert "".join(fragments) == (reply.text if streamed else "")
        return reply

    return ask


@pytest.mark.parametrize("name", EVERY_MODEL)
async def test_text_comes_with_its_usage_and_its_model(ask, name):
    reply = await ask(name, "Hello, and welcome.")
    assert (reply.text, reply.stop, reply.model) == ("Hello, and welcome.", "complete", name)
    assert reply.usage == Usage(input=100, output=20, cache_read=60, cache_write=10, reasoning=5)


@pytest.mark.parametrize("name", EVERY_MODEL)
async def test_one_reply_holds_text_and_calls_in_order(ask, name):
    answer = Reply("One moment.", [call("lookup", order=7), call("lookup", order=8)])
    reply = await ask(name, answer, WITH_TOOLS)
    assert reply.text == "One moment."
    assert [(c.name, c.arguments.replace(" ", "")) for c in reply.calls] == [
        ("lookup", '{"order":7}'),
        ("lookup", '{"order":8}'),
    ]
    assert len({c.id for c in reply.calls}) == 2


@pytest.mark.parametrize("name", PROTOCOLS)
async def test_reasoning_is_opaque_and_never_text(ask, name, server):
    reply = await ask(name, Reply("Yes.", thinking=True))
    assert reply.text == "Yes."
    assert isinstance(reply.parts[0], Opaque)
    assert reply.parts[0].origin == f"{name}@{server.url.removeprefix('http://')}"


@pytest.mark.parametrize("name", PROTOCOLS)
@pytest.mark.parametrize(
    ("text", "stop"), [("It was a dark", "cut_off"), ("I will not.", "refused"), ("", "refused")]
)
async def test_cut_off_and_refused_replies_are_told_from_whole_ones(ask, name, text, stop):
    reply = await ask(name, Reply(text, stop=stop))
    assert (reply.text, reply.stop) == (text, stop)
    assert reply.raw_stop


@pytest.mark.parametrize("name", PROTOCOLS)
async def test_an_empty_reply_is_left_to_the_kernel(ask, name):
    reply = await ask(name, Reply())
    assert (reply.parts, reply.stop) == ((), "complete")
