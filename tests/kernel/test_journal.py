"""The JSON form, replay, and states of any size."""

import gc
import pickle
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace
from returns.result import Failure, Success

from tests.kernel.chat import Chat, block, flow, phase, put, tool
from turnstep.effects import CallModel, Message, ModelReply, Say, Text
from turnstep.kernel import (
    ActionSpec,
    Done,
    Effect,
    Entry,
    Event,
    FlowSpec,
    Goto,
    Header,
    Interrupt,
    Memory,
    ReplayFault,
    Start,
    State,
    Step,
    UserSaid,
    decode,
    encode,
    initial_state,
    pending,
    replay,
    retained,
    step,
    steps,
)
from turnstep.specs import call

OTHER_PATH = "The event leads to other phases, tools or effects than it did."
OTHER_WORDS = "The event leads to another prompt, other messages or other words than it did."


def test_the_kernel_runs_as_its_contract_shows():
    state, effects = step(initial_state(flow()), Start())
    asked, effects = step(state, UserSaid("Hi"))
    (task,) = [effect for effect in effects if isinstance(effect, CallModel)]
    assert pending(asked) == (task,)
    for text in ("Hello!", "An old state stays valid, so a fork is free."):
        state, effects = step(asked, Done(task.id, ModelReply.of(text)))
        assert [effect.text for effect in effects if isinstance(effect, Say)] == [text]
    with pytest.raises(AttributeError):
        asked.progress.stage = ""


def test_every_stored_form_carries_its_version():
    text = '{"turnstep":1,"value":{"type":"user","text":"é\\u0000\\n"}}'
    assert encode(UserSaid("é\0\n")) == text
    assert decode(text, Event) == decode(text.encode(), Event) == Success(UserSaid("é\0\n"))
    assert decode(encode(Say("Hi")), Effect) == Success(Say("Hi"))
    assert decode(encode(flow()), FlowSpec) == Success(flow())


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "It is not in turnstep's format: "),
        (b"\xff", "It is not in turnstep's format: "),
        ('{"value": {"type": "retry"}}', "It is not in turnstep's format: "),
        ('{"turnstep": 1}', "It is not in turnstep's format: "),
        ('{"turnstep": 1, "value": {"type": "os.system"}}', "It is not in turnstep's format: "),
        ('{"turnstep": 0}', "It is in format 0, and"),
        ('{"turnstep": 2}', "It is in format 2, and this release reads up to format 1. Upgrade"),
        ('{"turnstep": 1, "value": ' + "[" * 100_000, "It is nested too deeply."),
    ],
    ids=range(8),
)
def test_what_cannot_be_decoded_gives_a_reason(text, reason):
    assert decode(text, Event).failure().startswith(reason)


def test_a_faulty_spec_is_not_decoded_alone_or_in_a_state():
    spec = flow("a", "a", " ")
    faults = "Two phases are named 'a'. Rename one. A phase has a blank name. Give it one."
    assert decode(encode(spec), FlowSpec) == Failure(faults)
    assert decode(encode(initial_state(spec)), State) == Failure(faults)


def test_a_journal_of_the_first_format_still_replays():
    """The file pins names, tags, defaults, ids and digests. Never write it anew."""
    header, *lines = (Path(__file__).parent / "format-1.jsonl").read_text("utf-8").splitlines()
    spec = msgspec.json.decode(header, type=Header).spec
    state = replay(spec, [msgspec.json.decode(line, type=Entry) for line in lines]).unwrap()
    assert (state.seq, state.ended, state.data) == (len(lines), True, {"day": "Fri", "paid": True})


def booked(**changes):
    a = {"blocks": [block("a")], "tools": [tool("note", "b")], "code": ["on_exit"]}
    b = {"say": "Booked.", "actions": [ActionSpec("mail")]}
    a, b = ({key: changes.get(key, value) for key, value in own.items()} for own in (a, b))
    return flow(phase("a", **a), phase("b", **b), memories=changes.get("memories", ()))


@pytest.fixture
def chat():
    chat = Chat(*booked().phases)
    chat.turns(1, 2)
    chat.user()
    chat.reply(call("note"))
    chat.tool(state=put(n=1), go="b")
    chat.code()
    chat.code()
    return chat


def test_replay_gives_every_state_and_effect_from_entries_or_bare_events(chat):
    journal = chat.audit.journal
    *_, last = steps(booked(), journal)
    assert last == Step(journal[-1].event, chat.state, chat.effects)
    assert replay(booked(), (entry.event for entry in journal)) == Success(chat.state)
    assert replay(booked(), []) == Success(initial_state(booked()))


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"blocks": [block("other")]}, ReplayFault(2, OTHER_WORDS)),
        ({"tools": [tool("note", "b", required=["n"])]}, ReplayFault(2, OTHER_WORDS)),
        ({"memories": [Memory(window=4)]}, ReplayFault(6, OTHER_WORDS)),
        ({"tools": [tool("note", "b", approval=True)]}, ReplayFault(7, OTHER_PATH)),
        ({"code": []}, ReplayFault(8, OTHER_PATH)),
        ({"actions": [ActionSpec("text")]}, ReplayFault(9, OTHER_PATH)),
        ({"say": "Done."}, ReplayFault(10, OTHER_WORDS)),
    ],
)
def test_replay_stops_where_another_flow_would_act_otherwise(chat, changes, fault):
    assert replay(booked(**changes), chat.audit.journal) == Failure(fault)
    assert list(steps(booked(**changes), chat.audit.journal))[fault.seq - 1 :] == [fault]


def test_either_digest_is_checked_without_the_other(chat):
    words_only = [replace(entry, path=None) for entry in chat.audit.journal]
    path_only = [replace(entry, content=None) for entry in chat.audit.journal]
    assert replay(booked(say="Done."), words_only).failure().seq == 10
    assert replay(booked(say="Done."), path_only).unwrap().seq == 10
    assert replay(booked(code=[]), path_only).failure().seq == 8


def test_a_prompt_only_journal_notices_another_prompt_or_phase():
    journal = Chat(phase("a", blocks=[block("a")]), start=Start(prompt_only=True)).audit.journal
    assert replay(flow("a"), journal) == Failure(ReplayFault(1, OTHER_WORDS))
    assert replay(flow("b"), journal) == Failure(ReplayFault(1, OTHER_PATH))


def test_a_gap_or_an_event_that_does_not_fit_is_a_fault(chat):
    first, _, third, *_ = chat.audit.journal
    assert replay(booked(), [first, third]).failure() == ReplayFault(
        2, "Event 2 should come next, but this is event 3."
    )
    assert replay(booked(), [Goto("a")]).failure() == ReplayFault(
        1, "The event is rejected: The conversation has not started. Start it first."
    )


def talked(spec, turns):
    """A prompt-only turn builds no request, so a long conversation is quick to hold."""
    state, _ = step(initial_state(spec), Start(prompt_only=True))
    for n in range(turns):
        state, _ = step(state, UserSaid(f"u{n}", answered_with=f"r{n}"))
    return state


@pytest.mark.parametrize("turns", [127, 128, 129, 256, 257, 400])
def test_a_long_history_keeps_its_order_and_can_be_amended(turns):
    state, _ = step(talked(flow(), turns), Interrupt("cut"))
    expected = [f"{who}{n}" for n in range(turns) for who in "ur"]
    assert [message.text for message in retained(state)] == [*expected[:-1], "cut"]
    assert state.histories["main"].end == 2 * turns


def test_with_a_window_the_state_does_not_grow():
    spec = flow(memories=[Memory(window=20)])
    assert len(encode(talked(spec, 900))) == len(encode(talked(spec, 600)))


def test_a_state_of_100_000_messages_can_be_compared_encoded_pickled_printed_and_freed():
    state = talked(flow(), 50_000)
    assert len(retained(state)) == 100_000
    assert decode(encode(state), State).unwrap() == state
    assert pickle.loads(pickle.dumps(state)) == state
    assert repr(Message("assistant", (Text("r49999"),))) in repr(state)

    later, _ = step(state, UserSaid("More"))
    assert later != state
    old, new = state.histories["main"], later.histories["main"]
    assert all(one is other for one, other in zip(old.older, new.older, strict=False))
    del state, later, old, new
    gc.collect()
