"""What the first release stored opens, replays and goes on. Every release must pass this."""

import hashlib
import shutil

import pytest

from tests.durability.format_1.make import HERE, shop
from turnstep import Journals, Runtime
from turnstep.adapters.replay import fork, replay
from turnstep.effects import Usage
from turnstep.kernel import Upgraded, approvals
from turnstep.specs import ScriptedModel

JOURNAL = HERE / "guest.jsonl"
CHECKSUMS = {
    "chats.db": "a8d651e7777fbcb70d5b5790c899b6690af763a7c74158f7627f9cdcad25f007",
    "guest.jsonl": "df5a17b9c6f0f254c1e4aecf5bdbeffef47d16e68076b19093b176d5d914eea9",
}
SAID = [
    *("Hi \0 é 😀", "Hello.", "Any tea?", "Looking.", "Seven", "Which kinds?", "Green or black."),
    *("From where?", "From Assam.", "How much?", "Three euros.", "I will take it."),
]
RELEASES = pytest.mark.parametrize(("version", "first"), [(2, "browse"), (3, "welcome")])


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{shutil.copy(HERE / 'chats.db', tmp_path)}"


async def said(chat):
    return [message.text for message in await chat.transcript() if message.text]


@pytest.mark.parametrize("name", CHECKSUMS)
def test_the_files_are_as_they_were_made(name):
    found = hashlib.sha256((HERE / name).read_bytes()).hexdigest()
    assert found == CHECKSUMS[name], "Put the file back. It is never to be remade."


def test_the_journal_replays():
    steps = list(replay(JOURNAL))
    state = steps[-1].state
    assert (len(steps), state.phase, state.turn, state.usage) == (29, "till", 6, Usage(12, 3))
    assert state.data == {"tier": "gold", "visits": 7, "item": "tea"}
    assert state.locals == {"till": {"gift": True}}
    assert state.histories["main"].summary == "They want tea."
    assert [(each.name, each.arguments) for each in approvals(state)] == [
        ("charge", {"cents": 300})
    ]
    assert [s.event.spec.version for s in steps if isinstance(s.event, Upgraded)] == [2]


async def test_the_database_reads_whole_and_its_snapshot_agrees_with_its_records(url, caplog):
    async with Journals(url) as journals:
        listed = [(each.id, each.records, each.stalled) async for each in journals.list()]
        assert listed == [("guest", 30, False), ("stalled", 7, True)]
        assert (await journals.store.snapshot("guest")).unwrap().seq == 20
        replayed = {}
        for id in ("guest", "stalled"):
            replayed[id] = list(replay([line async for line in journals.export(id)]))
            assert await journals.state(id) == replayed[id][-1].state
    assert replayed["guest"] == list(replay(JOURNAL))
    assert caplog.text == ""


async def test_repeated_messages_get_their_stored_replies(url):
    async with Runtime(shop(2, "browse"), model=ScriptedModel(), store=url) as runtime:
        chat = runtime.conversation("guest")
        first, parked = [await chat.send("Again", id=id) for id in ("m1", "m6")]
        assert (first.text, first.phase, first.usage) == ("Hello.", "hello", Usage(12, 3))
        assert [approval.id for approval in parked.approvals] == ["29.2"]
        assert await said(chat) == SAID


@RELEASES
@pytest.mark.parametrize("source", ["database", "journal"])
async def test_the_parked_conversation_goes_on_to_its_end(url, source, version, first):
    deeds, model = [], ScriptedModel(["Paid.", "They paid."])
    async with Runtime(shop(version, first), model=model, store=url, deps=deeds) as runtime:
        forked = source == "journal"
        chat = await fork(JOURNAL, runtime) if forked else runtime.conversation("guest")
        assert (await chat.decide("29.2", approve=True)).text == "Paid."
        assert (await chat.signal("leave")).ended
        assert await said(chat) == [*SAID, "Paid.", "Goodbye."]
        *_, last = replay([line async for line in runtime.journals.export(chat.id)])
    assert last.state.spec.version == version
    assert deeds == [f"charge 300 {last.state.nonce}:30.1", "survey"]
    assert (last.state.nonce == "3bc5538189e20412") is not forked
    assert "Take payment for tea." in model.requests[0].system
    assert "They want tea." in model.requests[0].messages[0].text


@RELEASES
async def test_the_stalled_conversation_recovers_without_shipping_again(url, version, first):
    deeds, model = [], ScriptedModel(["Unsure.", "I will ask.", "Bye."])
    async with Runtime(shop(version, first), model=model, store=url, deps=deeds) as runtime:
        assert await runtime.recover() == ["stalled"]
        chat = runtime.conversation("stalled")
        assert (await chat.send("Well?", id="s2")).text == "I will ask."
        assert (await chat.send("Thanks.")).phase == first
        assert await said(chat) == [
            "Ship it.",
            "Unsure.",
            "Well?",
            "I will ask.",
            "Thanks.",
            "Bye.",
        ]
    assert model.requests[0].messages[-1].results[0].content.startswith("Outcome unknown")
    assert deeds == []
