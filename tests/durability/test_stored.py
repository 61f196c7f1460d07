"""What a runtime puts in a real store comes back the same, and goes when it is erased."""

import asyncio
from pathlib import Path

import pytest

from tests.durability.payments import PAID, Log, till
from tests.stores.postgres import sql
from turnstep import Flow, Memory, Phase, RejectedError, Runtime, Summary, stay, tool
from turnstep.specs import ScriptedModel, call

ODD = "NUL \0, \\u0000, \r\n\u2028 é e\u0301 你好 👩‍👩‍👧 \U0010ffff"


@tool
async def note(text: str):
    """Write something down."""
    return stay(text, state={text: text})


def notebook(**memory):
    return Flow("notes", [Phase("a", "Take notes.", tools=[note])], memories=[Memory(**memory)])


def everything_in(url):
    if url.startswith("sqlite"):
        folder = Path(url.removeprefix("sqlite:///")).parent
        return b"".join(file.read_bytes() for file in folder.iterdir()).decode(errors="replace")
    tables = sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    return repr([sql(url, f"TABLE {table}") for (table,) in tables])


async def test_odd_text_comes_back_from_records_receipts_and_snapshots(new_store):
    url, text = new_store(), ODD * 200
    model = ScriptedModel([call("note", text=text), text, "Half \ud83d."])
    async with Runtime(notebook(), model=model, store=url) as runtime:
        chat = runtime.conversation("😀")
        await chat.send(text, id="😀")
        with pytest.raises(RejectedError, match="lone surrogate"):
            await chat.send("Half \ud83d.")
        await chat.send("Whole.")
        before = await chat.kernel_state()
    async with Runtime(notebook(), model=model, store=url) as runtime:
        chat = runtime.conversation("😀")
        assert (await runtime.store.snapshot("😀")).unwrap() is not None
        assert await chat.kernel_state() == before
        assert await chat.state() == {text: text}
        assert (await chat.send(text, id="😀")).text == text
        said = [message.text for message in await chat.transcript() if message.text]
        assert said == [text, text, "Whole.", "Half ?."]


async def test_a_user_is_forgotten_with_their_snapshot_summary_and_replies(new_store):
    url, flow = new_store(), notebook(summary=Summary(after=4, keep=2))
    script = ["Hi.", "SECRET reply", call("note", text="SECRET note"), "Noted.", "SECRET summary"]
    async with Runtime(flow, model=ScriptedModel(script), store=url) as runtime:
        await runtime.conversation("other").send("Keep me.")
        chat = runtime.conversation("SECRET-id")
        await chat.send("SECRET message " * 2000, id="SECRET-message-id")
        await chat.send("Note it.")
        while (await chat.kernel_state()).background:
            await asyncio.sleep(0.01)
        assert "SECRET" in (await runtime.store.snapshot(chat.id)).unwrap().state
    assert "SECRET summary" in everything_in(url)
    async with Runtime(flow, store=url) as runtime:
        assert await runtime.journals.erase("SECRET-id")
        left = everything_in(url)
    assert "SECRET" not in left and "Keep me." in left


async def test_another_workers_interruption_keeps_a_running_payments_result(new_store, tmp_path):
    class Interrupted(Log):
        async def pay(self, order):
            await super().pay(order)
            await other.conversation("c").interrupt()

    url, log = new_store(), Interrupted(tmp_path / "log")
    model = ScriptedModel([call("pay", order="a0"), "Yes."])
    async with (
        Runtime(till(), model=model, store=url, deps=log) as runtime,
        Runtime(till(), model=model, store=url, deps=log) as other,
    ):
        assert (await runtime.conversation("c").send("Pay.")).ending == "interrupted"
        assert (await other.conversation("c").send("Did it work?")).text == "Yes."
    asked, called, answered = model.requests[-1].messages
    assert [each.role for each in (asked, called, answered)] == ["user", "assistant", "user"]
    assert [each.content for each in answered.results] == [PAID]
    assert (answered.text, log.read("payment")) == ("Did it work?", [["a0"]])
