"""What every model adapter must do, as tests that you can run on an adapter of your own."""

import asyncio
import copy
from collections.abc import Awaitable, Callable
from typing import TypeAlias

import pytest
from msgspec import json
from returns.result import Failure, Success

from turnstep.effects import (
    Data,
    Message,
    ModelAdapter,
    ModelReply,
    OnText,
    Opaque,
    Part,
    Problem,
    Request,
    Text,
    ToolCall,
    ToolResult,
    ToolSchema,
)

__all__ = ["ModelContract"]

_Rule: TypeAlias = Callable[[ModelAdapter], Awaitable[None]]
"""It raises AssertionError or returns."""

_RULES: list[_Rule] = []
_SYSTEM = "Answer in one short sentence."
_CANCEL_SECONDS = 5


def _rule(rule: _Rule) -> _Rule:
    _RULES.append(rule)
    return rule


def _need(condition: object, fault: str) -> None:
    if not condition:
        raise AssertionError(fault)


def _user(*parts: str | Part) -> Message:
    return Message("user", ModelReply.of(*parts).parts)


def _assistant(*parts: str | Part) -> Message:
    return Message("assistant", ModelReply.of(*parts).parts)


def _hello(system: str = _SYSTEM) -> Request:
    return Request(system, (_user("Say hello."),))


async def _reply(
    model: ModelAdapter, request: Request, on_text: OnText | None = None
) -> ModelReply:
    """The reply, after the checks that hold for every call."""
    before = copy.deepcopy(request)
    params: Data = {}
    result = await model.complete(request, params, on_text)
    _need(request == before and not params, "The adapter changed its arguments.")
    if isinstance(result, Failure):
        raise AssertionError(f"A valid request failed: {result.failure()}")
    _need(
        isinstance(result, Success) and isinstance(result.unwrap(), ModelReply),
        f"Expected Success(ModelReply), but got {result!r:.300}",
    )
    reply = result.unwrap()
    _check_storable(reply)
    for part in reply.parts:
        _need(not isinstance(part, ToolResult), "A reply cannot hold a tool's result.")
        _need(not isinstance(part, Opaque) or part.origin, "An opaque part needs its origin.")
    if usage := reply.usage:
        _need(usage.input >= usage.cache_read + usage.cache_write, "Input includes cached tokens.")
        _need(usage.output >= usage.reasoning, "Output includes reasoning tokens.")
    return reply


def _check_storable(reply: ModelReply) -> None:
    try:
        stored = json.decode(json.encode(reply), type=ModelReply)
    except (TypeError, ValueError) as error:
        raise AssertionError(f"The reply cannot be stored as JSON: {error}") from None
    _need(stored == reply, f"The reply would come back from a journal as {stored!r:.300}")


@_rule
async def replies_with_text(model: ModelAdapter) -> None:
    _need((await _reply(model, _hello())).text.strip(), "The reply has no text.")


@_rule
async def streams_exactly_its_text(model: ModelAdapter) -> None:
    fragments: list[str] = []
    reply = await _reply(model, _hello(), fragments.append)
    _need("".join(fragments) == reply.text, f"It streamed {fragments!r} for {reply.text!r}.")


@_rule
async def takes_an_empty_system_prompt(model: ModelAdapter) -> None:
    await _reply(model, _hello(system=""))


@_rule
async def takes_any_text_in_several_parts(model: ModelAdapter) -> None:
    await _reply(model, Request(_SYSTEM, (_user('é 中 🙂 \u2028 "{x}" \\', "Say hello."),)))


@_rule
async def takes_its_own_reply_back_under_any_prompt(model: ModelAdapter) -> None:
    reply = await _reply(model, _hello())
    messages = (*_hello().messages, _assistant(*reply.parts), _user("Say goodbye."))
    await _reply(model, Request(_SYSTEM, messages))
    await _reply(model, Request("Answer in three words.", messages))


@_rule
async def leaves_out_the_opaque_parts_of_others(model: ModelAdapter) -> None:
    foreign = Opaque("another:model", {"type": "unheard_of", "signature": "x"}, "elsewhere")
    await _reply(model, Request(_SYSTEM, (_user("Hi."), _assistant(foreign, "Hi."), _user("Bye."))))


@_rule
async def takes_calls_by_other_models_when_it_has_no_tools(model: ModelAdapter) -> None:
    calls = ToolCall("functions.find:0", "find", '{"order":7}'), ToolCall("c" * 80, "no such.tool")
    results = (
        ToolResult(calls[0].id, calls[0].name, ""),
        ToolResult(calls[1].id, calls[1].name, "There is no such tool.", is_error=True),
    )
    messages = _user("Find order 7."), _assistant(*calls), _user(*results, Text("Say hello."))
    await _reply(model, Request(_SYSTEM, messages))


@_rule
async def answers_two_calls_at_once(model: ModelAdapter) -> None:
    await asyncio.gather(streams_exactly_its_text(model), streams_exactly_its_text(model))


@_rule
async def can_be_cancelled_and_used_again(model: ModelAdapter) -> None:
    fragments: list[str] = []
    task = asyncio.ensure_future(model.complete(_hello(), {}, fragments.append))
    await asyncio.sleep(0)
    if task.cancel():
        await asyncio.wait([task], timeout=_CANCEL_SECONDS)
        _need(task.cancelled(), "The adapter must let CancelledError through.")
    heard = len(fragments)
    await replies_with_text(model)
    _need(len(fragments) == heard, "It went on streaming after it was cancelled.")


async def _calls_a_tool(model: ModelAdapter) -> None:
    schema = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
    tools = (ToolSchema("lookup", "Look up an order by its number.", schema),)
    asked = _user("Use the lookup tool on order 7.")
    reply = await _reply(model, Request(_SYSTEM, (asked,), tools))
    made = [(call.name, call.arguments) for call in reply.calls]
    _need(
        [(name, "".join(text.split())) for name, text in made] == [("lookup", '{"order":7}')],
        f"Expected one call to lookup for order 7, but got {reply!r:.300}",
    )
    parts = [
        ToolCall(part.id or "call_1", part.name, part.arguments)
        if isinstance(part, ToolCall)
        else part
        for part in reply.parts
    ]
    said = _assistant(*parts)
    answered = _user(ToolResult(said.calls[0].id, "lookup", "It has shipped."))
    await _reply(model, Request(_SYSTEM, (asked, said, answered), tools))


async def _fails_with_a_problem(model: ModelAdapter) -> None:
    try:
        result = await model.complete(_hello(), {}, None)
    except Exception as error:
        raise AssertionError(f"Return Failure(Problem) instead of raising {error!r}") from error
    _need(
        isinstance(result, Failure) and isinstance(result.failure(), Problem),
        f"Expected Failure(Problem), but got {result!r:.300}",
    )
    _need(result.failure().message, "A problem needs a message.")


class ModelContract:
    """Subclass this as `TestSomething`, and give it a plain fixture named `connect`.

    The fixture returns a function that makes the adapter. Each test calls that in an event loop of
    its own, and afterwards the adapter's `aclose` if it has one. The model may be real or a fake.
    A fake should call `lookup` with `{"order": 7}` when it is offered, and otherwise say something.

    Set `calls_tools = False` for a model that cannot. To check failures too, add a fixture
    `connect_broken`, whose adapter cannot get a reply.
    """

    calls_tools = True

    @pytest.fixture
    def connect_broken(self) -> Callable[[], ModelAdapter]:
        pytest.skip("Add a fixture named connect_broken to check how the adapter fails.")

    @pytest.mark.parametrize("rule", _RULES, ids=lambda rule: rule.__name__)
    def test_model(self, rule: _Rule, connect: Callable[[], ModelAdapter]) -> None:
        asyncio.run(_check(rule, connect))

    def test_tool_call(self, connect: Callable[[], ModelAdapter]) -> None:
        if not self.calls_tools:
            pytest.skip("This model calls no tools.")
        asyncio.run(_check(_calls_a_tool, connect))

    def test_failure(self, connect_broken: Callable[[], ModelAdapter]) -> None:
        asyncio.run(_check(_fails_with_a_problem, connect_broken))


async def _check(rule: _Rule, connect: Callable[[], ModelAdapter]) -> None:
    model = connect()
    try:
        await rule(model)
    finally:
        if aclose := getattr(model, "aclose", None):
            await aclose()
