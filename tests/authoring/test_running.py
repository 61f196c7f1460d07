"""Options and contexts in a conversation under a Runtime. The model is a fake."""

import asyncio
import datetime
import pickle

import pytest

from turnstep import Flow, Memory, Phase, RejectedError, Runtime, Section, Summary, Template
from turnstep.specs import ScriptedModel


def seen(model):
    return [message.text for message in model.requests[-1].messages]


async def test_with_memory_per_phase_each_phase_sees_its_own_turns():
    flow = Flow("f", [Phase("a"), Phase("b")], memory_per_phase=True)
    model = ScriptedModel(["A1", "B1", "A2"])
    async with Runtime(flow, model=model) as runtime:
        chat = runtime.conversation()
        await chat.send("a1")
        await chat.goto("b")
        await chat.send("b1")
        assert seen(model) == ["b1"]
        await chat.goto("a")
        await chat.send("a2")
        assert seen(model) == ["a1", "A1", "a2"]


async def test_a_block_reads_the_summary():
    summaries = []
    note = Section("note", lambda ctx: summaries.append(ctx.conversation_summary))
    memory = Memory(summary=Summary(after=4, keep=2))
    flow = Flow("f", [Phase("a", note)], memories=[memory])
    async with Runtime(
        flow, model=ScriptedModel(["1", "2", "Likes tea.", "3", "More."])
    ) as runtime:
        chat = runtime.conversation()
        await chat.send("one")
        await chat.send("two")
        while (await chat.kernel_state()).background:
            await asyncio.sleep(0)
        await chat.send("three")
    assert summaries == ["", "", "Likes tea."]


async def test_only_a_template_fills_its_keys():
    phases = [
        Phase("a", "Text {n}.", blocks=[Template("Template {n}.")]),
        Phase("b", say="Say {n}."),
    ]
    model = ScriptedModel(["ok"])
    async with Runtime(Flow("f", phases), model=model) as runtime:
        chat = runtime.conversation(state={"n": 1})
        await chat.send("Hi")
        assert model.requests[0].system == "Text {n}.\n\nTemplate 1."
        assert (await chat.goto("b")).text == "Say {n}."


async def test_a_seed_that_is_not_json_is_rejected():
    async with Runtime(Flow("f", [Phase("a")])) as runtime:
        with pytest.raises(RejectedError, match=r"state\['d'\] is not JSON") as caught:
            runtime.conversation(state={"d": datetime.date.min})
    copied = pickle.loads(pickle.dumps(caught.value))
    assert (copied.code, str(copied)) == ("invalid", str(caught.value))
