from dataclasses import replace

import pytest

from tests.replay.samples import SHOP, exported, sale, with_phase
from turnstep import RejectedError, Runtime
from turnstep.adapters.replay import fork, replay
from turnstep.effects import AskApproval, RunTool
from turnstep.specs import ScriptedModel, call


def until(lines, kind, name):
    """The journal as it stood while that task was pending."""
    step = next(
        step
        for step in replay(lines)
        if any(isinstance(task, kind) and task.name == name for task in step.effects)
    )
    return lines[: step.state.seq + 1]


async def test_a_fork_has_the_past_and_keys_of_its_own(sold):
    model, ran = ScriptedModel([call("charge", card=5), "Paid."]), []
    async with Runtime(SHOP, model=model, deps=ran) as runtime:
        chat = await fork(sold, runtime, turn=2, id="what-if")
        assert (chat.id, await chat.state(), ran) == ("what-if", {"item": "teapot"}, [])
        reply = await chat.send("My other card.")
        await chat.decide(reply.approvals[0].id, approve=True)
        lines = await exported(runtime, chat)
    said = [message.text for message in model.requests[0].messages if message.text]
    assert said[0] == "I am Alice."
    assert said[-2:] == ["Which card?", "My other card."]
    old_keys = [e.key for step in replay(sold) for e in step.effects if isinstance(e, RunTool)]
    assert len(ran) == 1
    assert ran[0] not in old_keys
    assert list(replay(lines))[-1].state.turn == 3


@pytest.mark.parametrize("turn", [0, 1, 2, 3])
async def test_any_turn_under_a_changed_flow(sold, turn):
    model = ScriptedModel(["Yes?"])
    flow = with_phase("pay", with_phase("browse", prompt="New."), prompt="New.")
    async with Runtime(flow, model=model) as runtime:
        reply = await (await fork(sold, runtime, turn=turn)).send("Wait.")
    assert (reply.turn, reply.text) == (turn + 1, "Yes?")
    assert model.requests[0].system.endswith("New.")


async def test_a_tool_that_was_running_is_not_run_again_even_if_idempotent(sold):
    model, ran = ScriptedModel(["I will check."]), []
    async with Runtime(SHOP, model=model, deps=ran) as runtime:
        chat = await fork(until(sold, RunTool, "charge"), runtime)
        assert (await chat.start()).text == "I will check."
    assert ran == []
    assert model.requests[0].messages[-1].results[0].content.startswith("Outcome unknown")


async def test_an_open_approval_waits_for_a_decision_of_the_forks_own(sold):
    ran = []
    async with Runtime(SHOP, model=ScriptedModel(["As you wish."]), deps=ran) as runtime:
        chat = await fork(until(sold, AskApproval, "charge"), runtime)
        (approval,) = await chat.approvals()
        assert (await chat.decide(approval.id, approve=False)).text == "As you wish."
    assert ran == []


@pytest.mark.parametrize(
    ("flow", "turn", "words"),
    [
        (SHOP, None, "ended in turn 4"),
        (replace(SHOP, name="other"), 1, "with the flow 'shop', not 'other'"),
        (replace(SHOP, phases=[SHOP.phases[2]], edges=[]), 2, "in phase 'pay'"),
        (SHOP, 9, "no turn 9"),
        (SHOP, -1, "no turn -1"),
    ],
)
async def test_what_cannot_be_forked_stores_nothing(sold, flow, turn, words):
    async with Runtime(flow, model=ScriptedModel()) as runtime:
        with pytest.raises(RejectedError, match=words):
            await fork(sold, runtime, turn=turn)
        assert [listing async for listing in runtime.journals.list()] == []


async def test_a_fork_never_replaces_a_conversation(sold):
    async with Runtime(SHOP, model=ScriptedModel()) as runtime:
        before = await sale(store=runtime.store, id="taken", turns=1)
        with pytest.raises(RejectedError, match="Choose another id"):
            await fork(sold, runtime, turn=2, id="taken")
        assert await exported(runtime, runtime.conversation("taken")) == before
