"""The bounds on what passes from one run of a workflow to the next. These need no server."""

from tests.hosts.flows import SHOP
from turnstep import Flow, Memory, Phase
from turnstep.adapters.hosts.temporal import wire
from turnstep.adapters.hosts.temporal.ledger import Ledger
from turnstep.adapters.hosts.temporal.wire import Carried, Request, pack, unpack
from turnstep.effects import ModelReply, ToolOutput
from turnstep.kernel import Done, Start, Upgraded, UserSaid, initial_state, pending
from turnstep.specs import call

TEMPORALS_LIMIT = 2 << 20


def chat(**memory):
    return Flow("chat", phases=[Phase("talk", "Talk.")], memories=[Memory("main", **memory)]).spec


def started(spec):
    ledger = Ledger(initial_state(spec), Carried(), print)
    ledger.apply(Start())
    return ledger


def message(id, text="Hi"):
    return Request(wire.message_key(str(id)), UserSaid(text, str(id)))


def turn(ledger, request, *results):
    if refusal := ledger.take(request):
        return refusal
    for result in results:
        ledger.answer(Done(pending(ledger.state)[0].id, result))
    return ledger.response(request.key)


def next_run(ledger):
    payload = pack(Carried(ledger.state, "", 1, *ledger.receipts()))
    assert len(payload) < TEMPORALS_LIMIT
    carried = unpack(payload, Carried)
    return Ledger(carried.state, carried, print)


def test_the_latest_thousand_ids_are_known_and_the_latest_replies_repeated():
    ledger = started(chat(window=2))
    for number in range(1001):
        turn(ledger, message(number), ModelReply.of(f"{number:1000}"))
    ledger = next_run(ledger)
    assert [ledger.is_news(message(number)) for number in (0, 1, 1000)] == [True, False, False]
    assert ledger.recall(message(1)).rejected.code == "duplicate"
    assert ledger.recall(message(800)).reply.text.strip() == "800"


def test_a_full_conversation_is_refused_until_it_gets_a_window():
    ledger = started(chat())
    reply = ModelReply.of("r" * 250_000)
    responses = [turn(ledger, message(number), reply) for number in range(4)]
    assert [response.reply is not None for response in responses] == [True, True, True, False]
    assert "a window or a summary" in responses[-1].rejected.reason
    ledger = next_run(ledger)
    assert ledger.apply(Upgraded(chat(window=4))) is None
    assert turn(ledger, message(3), reply).reply


def test_a_turn_that_outgrows_the_limit_fails_and_still_fits_the_next_run():
    ledger, request = started(SHOP.flow.spec), message(1)
    ledger.take(request)
    while tasks := pending(ledger.state):
        wordy = ModelReply.of("w" * 250_000, call("price", item="lamp"))
        result = wordy if tasks[0].result_type is ModelReply else ToolOutput("40")
        ledger.answer(Done(tasks[0].id, result))
        ledger = next_run(ledger)
    problem = ledger.response(request.key).problem
    assert problem.kind == "limit" and "1536 KB" in problem.message


def test_a_first_message_that_loses_the_race_to_start_does_not_wait_for_the_winners_turn():
    ledger = started(chat())
    ledger.take(message(1))
    assert ledger.take(Request("late", Start(quiet=True))).reply.phase == "talk"
