"""One worker, one request at a time."""

import asyncio
from contextlib import contextmanager

import pytest

from tests.durability.virtual import now, virtual
from tests.runtime.shop import OUTAGE, Worker, begun, results, said, slowly
from turnstep import (
    Flow,
    Memory,
    Model,
    Phase,
    RejectedError,
    Runtime,
    SetupError,
    Summary,
    TurnError,
    tool,
)
from turnstep.effects import CallModel, ModelReply, Opaque, Problem, RunTool, Text, Usage
from turnstep.kernel import Done
from turnstep.specs import call
from turnstep.specs.invariants import Audit


@virtual
async def test_a_conversation_runs_from_its_first_message_to_its_end(shop):
    w = Worker(shop(), "Hello.", call("pick", item="tea"), "That is 3 euros.")
    first = await w.chat.send("Hi")
    assert (first.text, first.phase, first.turn, first.ended) == ("Hello.", "browse", 1, False)
    assert (await w.chat.send("Tea")).phase == "checkout"
    last = await w.chat.signal("paid", {"cents": 300})
    assert (last.text, last.ended) == ("Goodbye.", True)
    assert await w.chat.state() == {"item": "tea", "cents": 300}
    assert await said(w.chat) == ["Hi", "Hello.", "Tea", "That is 3 euros.", "Goodbye."]
    with pytest.raises(RejectedError, match="has ended"):
        await w.chat.send("Wait")


@virtual
async def test_start_greets_once_and_a_first_message_skips_the_greeting(shop):
    w = Worker(shop(greet=True), "Welcome!", "Yes.")
    assert (await w.chat.start()).text == "Welcome!"
    assert (await w.chat.start()).text == ""
    other = w.runtime.conversation()
    await other.send("Open?")
    assert await said(other) == ["Open?", "Yes."]


@virtual
async def test_state_seeds_only_a_new_conversation_and_is_read_as_a_copy(shop):
    w = Worker(shop(), "A", "B")
    chat = w.runtime.conversation("c", state={"tags": ["vip"]})
    assert await chat.state() == {"tags": ["vip"]}
    assert await chat.transcript() == []
    await chat.send("1")
    (await chat.state())["tags"].clear()
    await w.runtime.conversation("c", state={"tags": []}).send("2")
    assert await chat.state() == {"tags": ["vip"]}


@virtual
async def test_the_host_can_move_the_conversation_and_speak_for_the_assistant(shop):
    w = Worker(shop(), "Back again.")
    moved = await w.chat.goto("checkout")
    assert (moved.text, moved.phase) == ("", "checkout")
    await w.chat.add_reply("A person here.")
    assert (await w.chat.send("Back", transition_to="browse")).phase == "browse"
    assert await said(w.chat) == ["A person here.", "Back", "Back again."]
    assert "Help them choose." in w.model.requests[0].system


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (lambda chat: chat.send("  "), "blank"),
        (lambda chat: chat.send(b"Hi"), "not bytes"),
        (lambda chat: chat.send("x" * (2**20 + 1)), "over the limit"),
        (lambda chat: chat.send("Hi", id=""), "message id"),
        (lambda chat: chat.send("Hi", id="x" * 257), "message id"),
        (lambda chat: chat.goto("chekout"), "checkout"),
        (lambda chat: chat.signal("paid"), "no edge"),
        (lambda chat: chat.retry(), "no failed turn"),
        (lambda chat: chat.decide("2.2", approve=True), "No approval"),
        (lambda chat: chat.decide("2.2", approve="no"), "True or False"),
    ],
)
@virtual
async def test_a_request_that_does_not_fit_changes_nothing(shop, request_, words):
    w = Worker(shop(), "Hello.")
    await w.chat.send("Hi")
    before = await w.chat.kernel_state()
    with pytest.raises(RejectedError, match=words):
        await request_(w.chat)
    assert await w.runtime.journals.state("c") == before


@virtual
async def test_turn_end_actions_wait_for_the_delivery(shop):
    async def on_reply(id, text):
        await asyncio.sleep(5)
        w.till.log.append(f"{id} heard {text}")

    w = Worker(shop(), ["Noted.", call("pick", item="tea")], "Pay now.", on_reply=on_reply)
    assert (await w.chat.send("Tea")).text == "Noted.\n\nPay now."
    assert w.till.log == ["c heard Noted.", "c heard Pay now.", "survey"]


@pytest.mark.parametrize("error", [OSError, asyncio.CancelledError])
@virtual
async def test_after_a_failed_delivery_turn_end_actions_wait_for_the_next_reply(shop, error):
    def on_reply(id, text):
        if text == "Lost.":
            raise error

    w = Worker(shop(), call("pick", item="tea"), "Lost.", "Heard.", on_reply=on_reply)
    assert (await w.chat.send("Tea")).ending == "interrupted"
    assert w.till.log == []
    await w.chat.send("Hello?")
    assert w.till.log == ["survey"]


@virtual
async def test_a_failed_turn_is_retried_without_running_its_tools_again(shop):
    w = Worker(shop(), call("ship"), OUTAGE, "Shipped.")
    with pytest.raises(TurnError, match="provider is down"):
        await w.chat.send("Ship it")
    assert (await w.chat.retry()).text == "Shipped."
    assert w.till.log == ["ship"]
    assert await said(w.chat) == ["Ship it", "Shipped."]


@virtual
async def test_a_handlers_exception_is_the_cause_of_the_turns_error():
    def handler(ctx):
        if ctx.turn == 1:
            raise KeyError("sku")

    w = Worker(Flow("f", [Phase("a", "Talk.", handler=handler)]), "Fine.")
    with pytest.raises(TurnError) as caught:
        await w.chat.send("1")
    assert isinstance(caught.value.__cause__, KeyError)
    assert (await w.chat.send("2")).text == "Fine."


@virtual
async def test_a_slow_tool_and_a_slow_model_time_out():
    @tool(timeout=30)
    async def hang():
        """Never return."""
        await asyncio.Event().wait()

    flow = Flow("f", [Phase("a", "Talk.", tools=[hang])], model=Model("m", timeout=5, retries=0))
    w = Worker(flow, call("hang"), slowly("Late.", 6))
    with pytest.raises(TurnError) as caught:
        await w.chat.send("Go")
    assert (caught.value.kind, now()) == ("timeout", 35)
    assert (await results(w.chat))[0].startswith("Outcome unknown")


@virtual
async def test_a_lone_surrogate_from_the_model_is_replaced(shop):
    w = Worker(shop(), "Half \ud83d of one.", Problem("invalid", "Bad \ud83d."))
    assert (await w.chat.send("Hi")).text == "Half ? of one."
    with pytest.raises(TurnError, match=r"Bad \?\."):
        await w.chat.send("Again")


def _cancelled(request):
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    "line",
    [
        ModelReply((Opaque("x", {"n": float("nan")}), Text("Hi"))),
        ModelReply((Opaque("x", object()), Text("Hi"))),
        ModelReply((Text(None),)),
        ModelReply((Text("Hi"),), usage=Usage(input="many")),
        _cancelled,
    ],
)
@virtual
async def test_a_broken_answer_fails_its_turn_and_no_other(shop, line):
    w = Worker(shop(), line, "Fine.")
    with pytest.raises(TurnError):
        await w.chat.send("Hi")
    assert (await w.chat.retry()).text == "Fine."
    assert await w.runtime.journals.state("c") == await w.chat.kernel_state()


@virtual
async def test_a_caller_that_is_cancelled_leaves_its_turn_running(shop):
    w = Worker(shop(), slowly("Still here."))
    (await begun(w.chat.send("Hi"))).cancel()
    await asyncio.sleep(2)
    assert await said(w.chat) == ["Hi", "Still here."]


@virtual
async def test_no_turn_waits_for_a_summary_and_its_tokens_are_counted(shop):
    notes = ModelReply((Text("They like tea."),), usage=Usage(7, 3))
    memories = [Memory(summary=Summary(after=4, keep=2))]
    w = Worker(shop(memories=memories), "A", "B", slowly(notes, 30), "C")
    for text in "123":
        await w.chat.send(text)
    assert now() == 0
    await asyncio.sleep(31)
    assert (await w.chat.kernel_state()).histories["main"].summary == "They like tea."
    assert await w.chat.usage() == Usage(7, 3)


@virtual
async def test_a_summary_that_hangs_is_given_up(shop):
    memories = [Memory(summary=Summary(after=4, keep=2, timeout=20))]
    w = Worker(shop(memories=memories), "A", "B", slowly("Late.", 100))
    await w.chat.send("1")
    await w.chat.send("2")
    await asyncio.sleep(21)
    state = await w.chat.kernel_state()
    assert not state.background and len(state.histories["main"].messages) == 4


class Auditor:
    def __init__(self, spec):
        self.audit = Audit(spec)
        self.answers = []

    def stepped(self, conversation_id, state, effects):
        self.audit.step(effects[0].event)

    @contextmanager
    def performing(self, conversation_id, state, task):
        yield lambda answer: self.answers.append((type(task), type(answer)))


class Vandal:
    def stepped(self, *_):
        raise RuntimeError

    performing = stepped


@virtual
async def test_observers_see_every_step_and_task_and_cannot_break_a_turn(shop, caplog):
    flow = shop()
    auditor = Auditor(Runtime(flow).spec)
    w = Worker(flow, call("ship"), "Shipped.", observers=[Vandal(), auditor])
    assert (await w.chat.send("Ship")).text == "Shipped."
    assert auditor.audit.state == await w.chat.kernel_state()
    assert auditor.answers[-3:] == [(CallModel, Done), (RunTool, Done), (CallModel, Done)]
    assert "An observer failed" in caplog.text


async def test_prepare_checks_the_models_that_can_be_called_and_no_others(monkeypatch):
    monkeypatch.delenv("TURNSTEP_MODEL", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "fake")
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    phases = [Phase("a", "Talk.", model="openai:m"), Phase("z", final=True, say="Bye.")]
    async with Runtime(Flow("f", phases)) as runtime:
        await runtime.prepare()
    summarised = Flow("f", phases, memories=[Memory(summary=Summary(model="anthropic:m"))])
    async with Runtime(summarised) as runtime:
        with pytest.raises(SetupError, match="ANTHROPIC_API_KEY"):
            await runtime.prepare()
