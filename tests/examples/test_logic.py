"""The examples' own code, off the path that their transcripts take."""

import datetime

import pytest

from turnstep.adapters.runtime import Runtime
from turnstep.examples import assistant, booking, hotel, hotel_catalogue, support
from turnstep.specs import ScriptedModel, call

TO_FIX = ["It crashes.", "Since today."]


@pytest.mark.parametrize(
    ("messages", "phase"),
    [
        (["Hello!"], "welcome"),
        (["Hi, my name is Alice."], "welcome"),
        (["Hi, it crashes."], "diagnose"),
        (["I'm locked out"], "diagnose"),
        (["Hi", "Hello"], "diagnose"),
        (["It worked until today, thanks"], "diagnose"),
        (["ok bye"], "goodbye"),
        (TO_FIX, "fix"),
        ([*TO_FIX, "Thanks, but it still crashes."], "fix"),
        ([*TO_FIX, "It isn\u2019t working"], "fix"),
        ([*TO_FIX, "It works!"], "wrap_up"),
        ([*TO_FIX, "It works!", "Thanks again."], "wrap_up"),
        ([*TO_FIX, "It works!", "No thanks"], "goodbye"),
        ([*TO_FIX, "It works!", "No photos load"], "diagnose"),
    ],
)
async def test_support_follows_ordinary_talk(messages, phase):
    flow = support.Support()
    await flow.start()
    for message in messages:
        await flow.next_turn(message)
    assert flow.current_phase == phase


async def test_assistant_keeps_the_first_message_and_the_state_in_a_long_conversation():
    model = ScriptedModel([f"See part{n}.py." for n in range(30)])
    async with Runtime(assistant.flow, model=model) as runtime:
        chat = runtime.conversation()
        for text in ["Port it to Rust.", "The tests still fail.", *["The tests never pass."] * 28]:
            await chat.send(text)
    last = model.requests[-1]
    assert len(last.messages) <= 20
    assert last.messages[0].text.startswith("Port it to Rust.")
    assert "- tests: failing" in last.system
    assert "part28.py" in last.system
    assert "part0.py" not in last.system


def test_a_stay_is_priced_night_by_night():
    thursday = datetime.date(2027, 3, 4)
    found = hotel_catalogue.search(thursday, 4, 2, [], budget=340)
    assert found == {"Tram Stop Rooms": 60 + 75 + 75 + 60, "Cork Oak Lodge": 80 + 90 + 90 + 80}


async def test_hotel_forgets_the_offers_of_an_earlier_search():
    trip = {"check_in": "2027-03-04", "nights": 1}
    model = ScriptedModel(
        [
            *(call("search_hotels", **trip, guests=2), "Tram Stop Rooms is cheapest."),
            *(call("search_again"), "What has changed?"),
            *(call("search_hotels", **trip, guests=5), "There is Cork Oak Lodge."),
            *(call("book_hotel", hotel="Tram Stop Rooms"), "That is too small."),
        ]
    )
    async with Runtime(hotel.flow, model=model) as runtime:
        chat = runtime.conversation()
        for text in ["Two of us.", "Search again.", "Five of us.", "The cheap one."]:
            reply = await chat.send(text)
    assert reply.phase == "present"
    assert "Tram Stop" not in repr(model.requests[5])


async def test_booking_takes_only_a_free_time_and_can_be_cancelled():
    model = ScriptedModel(
        [
            *(call("choose_day", day="Saturday", guests=2), call("choose_time", time="19:00")),
            *(call("choose_time", time="17:30"), "Shall I book it?"),
            *(call("confirm_booking"), call("take_deposit", euros=20)),
            *(call("cancel_booking"),),
        ]
    )
    async with Runtime(booking.flow, model=model) as runtime:
        chat = runtime.conversation()
        await chat.send("Saturday at seven, or else earlier, for two.")
        assert (await chat.send("Yes.")).approvals
        reply = await chat.send("Forget it.")
        assert (reply.phase, reply.ended) == ("cancelled", True)
        assert await chat.state() == {"day": "Saturday", "guests": 2, "time": "17:30"}
