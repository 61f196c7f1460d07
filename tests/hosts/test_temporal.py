import asyncio
import re
import secrets
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import pytest_asyncio
from temporalio.client import WorkflowUpdateFailedError
from temporalio.worker import Replayer

from tests.attachments.files import BLUE, RED, photo
from tests.hosts import doomed_worker
from tests.hosts.flows import INTERVIEW, SHOP, Record, converse, on_runtime, said
from tests.hosts.temporal_server import start_server
from tests.runtime import shop
from tests.time.desk import desk
from turnstep import (
    Flow,
    Idle,
    Memory,
    OpenTask,
    Phase,
    RejectedError,
    SetupError,
    Summary,
    TurnError,
    tool,
)
from turnstep.adapters.hosts.temporal import FlowWorker, TemporalConversation, wire
from turnstep.adapters.hosts.temporal.workflow import ConversationWorkflow
from turnstep.adapters.replay import replay
from turnstep.adapters.stores import MemoryStore
from turnstep.effects import Problem
from turnstep.examples import bank
from turnstep.examples.bank_account import Account
from turnstep.specs import ScriptedModel, call

pytestmark = [
    pytest.mark.real,
    pytest.mark.xdist_group("temporal"),
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.timeout(120),
]

CHAT = Flow("chat", phases=[Phase("talk", "Talk.")])


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client():
    async with await start_server() as server:
        yield server.client


@pytest.fixture
def queue():
    return secrets.token_hex(4)


@pytest.fixture
def chat(client, queue):
    return TemporalConversation(client, queue, task_queue=queue)


@pytest.fixture
def serving(client, queue):
    @asynccontextmanager
    async def serving(flow, script, **options):
        model = ScriptedModel(script)
        options = doomed_worker.OPTIONS | {"heartbeat_timeout": 5} | options
        async with FlowWorker(client, flow, task_queue=queue, model=model, **options):
            yield model

    return serving


class Gate:
    """A line of a script that answers only once it is opened."""

    def __init__(self, answer):
        self.answer = answer
        self.reached, self.opened, self.left = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def __call__(self, request):
        self.reached.set()
        try:
            await self.opened.wait()
        finally:
            self.left.set()
        return self.answer


def echo(request):
    return f"Re: {request.messages[-1].text[:20]}"


async def histories(client, id):
    """Of every run, latest first."""
    found, run = [], (await client.get_workflow_handle(id).describe()).run_id
    while run:
        found.append(await client.get_workflow_handle(id, run_id=run).fetch_history())
        run = found[-1].events[0].workflow_execution_started_event_attributes
        run = run.continued_execution_run_id
    return found


async def rejection(request):
    with pytest.raises(RejectedError) as caught:
        await request
    return caught.value


@pytest.mark.parametrize("scenario", [SHOP, INTERVIEW], ids=["shop", "interview"])
async def test_the_transcript_is_the_runtimes(client, chat, serving, scenario):
    async with serving(scenario.flow, scenario.script) as model:
        replies = await converse(chat, scenario.messages)
        assert Record(replies, await chat.transcript(), model.requests) == await on_runtime(
            scenario
        )

        # The workflow is complete, and still gives the right answers.
        await client.get_workflow_handle(chat.id).result()
        assert await chat.send("Again", id=f"m{len(scenario.messages) - 1}") == replies[-1]
        assert (await rejection(chat.send("More"))).code == "ended"
        assert (await chat.start()).ended
        *_, last = replay([line async for line in chat.export()])
        assert last.state.ended and last.state.data == await chat.state()

    runs = await histories(client, chat.id)
    assert len(runs) > 1
    for history in runs:
        await Replayer(workflows=[ConversationWorkflow]).replay_workflow(history)


async def test_overlapping_and_repeated_messages_are_taken_once_across_runs(client, chat, serving):
    texts = [f"message {number}" for number in range(16)]
    async with serving(CHAT, [echo] * len(texts)) as model:
        for at in range(0, len(texts), 4):
            batch = texts[at : at + 4] * 2
            replies = await asyncio.gather(*[chat.send(text, id=text) for text in batch])
            assert [reply.text for reply in replies] == [f"Re: {text}" for text in batch]
        assert (await chat.send("changed", id=texts[0])).text == f"Re: {texts[0]}"
        assert sorted(said(await chat.transcript())) == sorted(f"Re: {text}" for text in texts)
        assert len(model.requests) == len(texts)
    assert len(await histories(client, chat.id)) > 2


async def test_a_long_turn_goes_on_in_the_next_run_and_runs_each_tool_once(client, chat, serving):
    ran = []

    @tool
    def note(number: int) -> str:
        """Take a note."""
        ran.append(number)
        return "Noted."

    flow = Flow("notes", phases=[Phase("write", "Take notes.", tools=[note])])
    async with serving(flow, [*[call("note", number=n) for n in range(7)], "All noted."]):
        assert (await chat.send("Go")).text == "All noted."
    assert ran == list(range(7))
    assert len(await histories(client, chat.id)) > 1


async def test_an_approval_outlives_its_worker(chat, serving):
    async with serving(SHOP.flow, [[call("charge", euros=9)]]):
        parked = await chat.send("Pay", id="pay", transition_to="pay")
    async with serving(SHOP.flow, ["Paid."]) as model:
        [approval] = await chat.approvals()
        assert await chat.send("Pay", id="pay") == parked
        assert (await rejection(chat.decide("1.1", approve=True))).code == "stale"
        reply = await chat.decide(approval.id, approve=True, arguments={"euros": 8})
        assert (await rejection(chat.decide(approval.id, approve=True))).code == "stale"
        assert await chat.send("Pay", id="pay") == reply
    assert reply.text == "Paid."
    assert model.requests[0].messages[-1].results[0].content.startswith("Charged 8.")


async def test_an_interrupt_cancels_the_model_call(chat, serving):
    gate = Gate("Never said.")
    async with serving(CHAT, [gate, "Sure."], heartbeat_timeout=3):
        turn = asyncio.create_task(chat.send("Tell me a story"))
        await gate.reached.wait()
        await chat.interrupt(heard="Once upon")
        assert ((await turn).text, (await turn).ending) == ("Once upon", "interrupted")
        await gate.left.wait()
        await chat.send("Another")
        assert said(await chat.transcript()) == ["Once upon", "Sure."]


async def test_no_turn_waits_for_a_summary_and_a_new_run_takes_it_up(client, chat, serving):
    gate = Gate("They counted.")

    def answer(request):
        return echo(request) if request.system == "Talk." else gate(request)

    memory = Memory("main", summary=Summary(after=4, keep=2))
    flow = Flow("chat", phases=[Phase("talk", "Talk.")], memories=[memory])
    async with serving(flow, [answer] * 100) as model:
        for number in range(8):
            await chat.send(f"{number}")
        assert gate.reached.is_set() and len(await histories(client, chat.id)) > 1
        gate.opened.set()
        while not any("They counted." in r.messages[0].text for r in model.requests):
            await chat.send("And?")


async def test_a_failed_turn_is_retried_by_the_same_message(chat, serving):
    down = Problem("invalid", "The provider is down.")
    async with serving(CHAT, [down, down, "Hello."]):
        with pytest.raises(TurnError, match="is down"):
            await chat.send("Hi", id="hi")
        with pytest.raises(TurnError, match="is down"):
            await chat.retry()
        assert (await chat.send("Hi", id="hi")).text == "Hello."
        assert (await chat.send("Hi", id="hi")).text == "Hello."
        assert [message.text for message in await chat.transcript()] == ["Hi", "Hello."]


async def test_a_deploy_upgrades_between_turns_and_an_older_worker_refuses(chat, serving):
    new = Flow("chat", phases=[Phase("speak", "Speak.")], renamed={"talk": "speak"}, version=2)
    async with serving(CHAT, ["One."]):
        await chat.send("1")
    async with serving(new, ["Two."]) as model:
        assert (await chat.send("2")).phase == "speak"
        assert model.requests[0].system == "Speak."
    async with serving(CHAT, []):
        assert (await rejection(chat.send("3"))).code == "incompatible"


async def test_an_older_worker_leaves_a_newer_flows_tool_alone(client, chat, serving):
    ran = []

    def shop(version):
        @tool(approval=True)
        def charge() -> str:
            """Take the payment."""
            ran.append(version)
            return "Charged."

        return Flow("shop", phases=[Phase("pay", "Sell.", tools=[charge])], version=version)

    async with serving(shop(2), [call("charge")]):
        [approval] = (await chat.send("Pay")).approvals
    async with serving(shop(1), []):
        turn = asyncio.create_task(chat.decide(approval.id, approve=True))
        async for event in client.get_workflow_handle(chat.id).fetch_history_events(
            wait_new_event=True
        ):
            if event.HasField("timer_started_event_attributes"):
                break
    async with serving(shop(2), ["Paid."]):
        assert (await turn).text == "Paid."
    assert ran == [2]


async def test_a_terminated_workflow_is_an_ended_conversation(client, chat, serving):
    async with serving(CHAT, ["Hello."]):
        reply = await chat.send("Hi", id="hi")
        await client.get_workflow_handle(chat.id).terminate()
        assert await chat.send("Hi", id="hi") == reply
        assert (await rejection(chat.send("More"))).code == "ended"


async def test_the_seed_chooses_the_first_phase(client, queue, serving):
    flow = Flow(
        "desk",
        phases=[Phase("guest", "Greet a guest."), Phase("member", "Greet a member.")],
        greet=True,
        start_at=lambda state: state["kind"],
        start_among=["member"],
    )
    lost = TemporalConversation(client, queue, task_queue=queue)
    chat = TemporalConversation(client, queue, task_queue=queue, state={"kind": "member"})
    assert (await chat.state(), await chat.transcript()) == ({"kind": "member"}, [])
    await chat.interrupt()
    async with serving(flow, ["Welcome back."]):
        assert "start_at raised KeyError" in (await rejection(lost.start())).reason
        assert ((reply := await chat.start()).phase, reply.text) == ("member", "Welcome back.")
        assert (await chat.start()).text == ""
        assert (await chat.goto("guest")).phase == "guest"
        await chat.add_reply("A person here.")
        assert said(await chat.transcript()) == ["Welcome back.", "A person here."]


async def test_bad_requests_are_refused_and_the_conversation_goes_on(client, chat, serving):
    async with serving(CHAT, ["Hello."]):
        await chat.start()
        assert "256 KB" in (await rejection(chat.send("x" * (256 << 10)))).reason
        for text in (5, " ", "\ud800"):
            assert (await rejection(chat.send(text))).code == "invalid"
        assert (await rejection(chat.goto("nowhere"))).code == "unknown_phase"
        with pytest.raises(WorkflowUpdateFailedError):
            await client.get_workflow_handle(chat.id).execute_update(wire.SUBMIT, b"{}")
        assert (await chat.send("Hi")).text == "Hello."
    with pytest.raises(SetupError, match="256 KB"):
        FlowWorker(client, Flow("f", phases=[Phase("p", "x" * (256 << 10))]), task_queue="q")


async def test_a_conversation_near_the_limits_still_works(chat, serving):
    @tool
    def dump(size: int) -> str:
        """Give some data."""
        return "d" * size

    flow = Flow("big", phases=[Phase("talk", "Talk.", tools=[dump])])
    calls = [call("dump", size=size) for size in [300_000] + [1] * 11]
    async with serving(flow, ["Yes.", calls, "Done.", "Go on."]) as model:
        await chat.send("a" * 240_000)
        # Twelve copies of this state would not fit one of Temporal's messages.
        assert (await chat.send("b" * 240_000)).text == "Done."
        lost, *rest = model.requests[-1].messages[-1].results
        assert lost.content.startswith("Outcome unknown") and "256 KB" in lost.content
        assert [result.content for result in rest] == ["d"] * 11
        refusal = await rejection(chat.send("c" * 240_000))
        assert refusal.code == "limit" and "1024 KB" in refusal.reason
        assert (await chat.send("Short")).text == "Go on."
        assert said(await chat.transcript()) == ["Yes.", "Done.", "Go on."]


async def test_the_manuals_worker_and_client(client):
    page, names = (Path(__file__).parents[2] / "docs/temporal.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    worker = asyncio.create_task(names["serve"](client, ScriptedModel(["For how many?"])))
    try:
        assert await names["greet"](client) == "For how many?"
    finally:
        worker.cancel()
        await asyncio.wait([worker])


@pytest.mark.parametrize("second_try", ["Found.", "Outcome unknown"])
async def test_a_worker_is_killed_mid_turn(client, queue, serving, second_try):
    pay, ask, thank = [TemporalConversation(client, queue + n, task_queue=queue) for n in "123"]
    address = client.service_client.config.target_host
    worker = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", doomed_worker.__name__, address, queue),
        cwd=Path(__file__).parents[2],
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        turns = asyncio.gather(pay.send("Pay"), ask.send("Hello"), thank.goto("thank"))
        begun = dict([(await worker.stdout.readline()).decode().split() for _ in range(4)])
    finally:
        worker.kill()
        await worker.wait()
    assert begun.keys() == {"charge", "look_up", "model", "notify"}

    ran = []

    async def run(name, key):
        ran.append((name, key))
        if second_try != "Found.":
            raise ConnectionError
        return "Found."

    async with serving(doomed_worker.flow, ["Here again."] * 2, deps=run):
        paid, asked, thanked = await turns
        charged, found = (await pay.transcript())[2].results
    assert (paid.text, asked.text, thanked.phase) == ("Here again.", "Here again.", "thank")
    assert ran == [("look_up", begun["look_up"])]
    assert charged.content.startswith("Outcome unknown") and found.content.startswith(second_try)


async def test_a_caller_that_is_cancelled_leaves_its_turn_running(chat, serving):
    gate = Gate("Late.")
    async with serving(CHAT, [gate]):
        turn = asyncio.create_task(chat.send("Hi", id="m"))
        await gate.reached.wait()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(turn, 0.05)
        gate.opened.set()
        assert (await chat.send("Hi", id="m")).text == "Late."


async def test_on_reply_gets_all_that_is_said_in_order_before_actions_and_replies(
    client, chat, serving
):
    till = shop.Till()

    async def on_reply(conversation_id, text):
        await asyncio.sleep(0.2 if text == "One moment." else 0)
        till.log.append((conversation_id, text))

    script = [["One moment.", call("pick", item="tea")], "Please pay.", "Thanks."]
    async with serving(shop.declared(), script, deps=till, on_reply=on_reply):
        await chat.send("Tea")
        assert till.log == [(chat.id, "One moment."), (chat.id, "Please pay."), "survey"]
        await chat.send("Here")
        assert till.log[3:] == [(chat.id, "Thanks.")]
        assert (await chat.signal("paid")).ended
        assert till.log[4:] == [(chat.id, "Goodbye.")]
        await client.get_workflow_handle(chat.id).result()
    runs = await histories(client, chat.id)
    assert len(runs) > 1
    for history in runs:
        await Replayer(workflows=[ConversationWorkflow]).replay_workflow(history)


async def test_after_a_failed_delivery_turn_end_actions_wait_for_the_next_reply(chat, serving):
    till = shop.Till()

    def on_reply(conversation_id, text):
        if text == "Please pay.":
            raise OSError("The fake phone is off.")

    script = [call("pick", item="tea"), "Please pay.", "Again: please pay."]
    async with serving(shop.declared(), script, deps=till, on_reply=on_reply):
        assert ((await chat.send("Tea")).ending, till.log) == ("interrupted", [])
        assert ((await chat.send("Hello?")).ending, till.log) == ("complete", ["survey"])


async def test_a_form_is_filled_in_across_a_sub_flow_and_a_change_of_worker(chat, serving):
    account = Account()
    assert await chat.tasks() == ()
    script = [call("transfer", recipient="John"), call("dispute"), "Which shop?"]
    async with serving(bank.flow, script, deps=account):
        assert (await chat.send("Pay John")).text == "How much shall I send to John?"
        assert (await chat.send("First a dispute")).phase == "dispute.which"
    script = [call("cancel_task"), call("transfer", euros=50), "Sent."]
    async with serving(bank.flow, script, deps=account):
        assert await chat.tasks() == (
            OpenTask("transfer", {"recipient": "John"}),
            OpenTask("dispute", {}),
        )
        assert (await chat.send("Forget that. 50")).text == "Send 50 euros to John?"
        assert (await chat.send("yes")).phase == "home"
        assert await chat.tasks() == ()
    assert account.transfers == [("John", 50)]


async def test_timers_speak_and_close_and_their_history_replays(client, chat, serving):
    spoken = []
    flow = desk(idle=Idle(0.1, say="Still there?", times=2), after=3)
    async with serving(flow, ["Hello."], on_reply=lambda id, text: spoken.append(text)):
        await chat.send("Hi")
        await client.get_workflow_handle(chat.id).result()
    # On a busy machine, the timeout may overtake the second nudge.
    assert spoken in (["Hello.", *["Still there?"] * times, "Goodbye."] for times in (1, 2))
    for history in await histories(client, chat.id):
        await Replayer(workflows=[ConversationWorkflow]).replay_workflow(history)


async def test_a_timer_keeps_its_time_from_one_run_to_the_next(client, chat, serving):
    flow = desk(idle=Idle(0.01, say="Still there?", times=6), after=3600)
    spoken = asyncio.Queue()

    async def on_reply(id, text):
        spoken.put_nowait(text)

    async with serving(flow, [], on_reply=on_reply):
        await chat.start()
        for _ in range(6):
            await spoken.get()
        await chat.start()
    [last, *_, first] = await histories(client, chat.id)
    began = last.events[0].workflow_execution_started_event_attributes
    [payload] = await client.data_converter.decode(began.input.payloads, [bytes])
    due = max(wire.unpack(payload, wire.RunInput).due.values())
    set_at = next(e for e in first.events if e.HasField("timer_started_event_attributes"))
    assert due - 3600 <= set_at.event_time.ToNanoseconds() / 1e9
    [*_, final] = [e for e in last.events if e.HasField("timer_started_event_attributes")]
    sleep = final.timer_started_event_attributes.start_to_fire_timeout.ToNanoseconds() / 1e9
    assert 3500 < sleep <= due - last.events[0].event_time.ToNanoseconds() / 1e9


@pytest.mark.parametrize(("within", "deeds"), [(3600, ["pay"]), (1, [])])
async def test_a_yes_counts_only_in_time_though_no_worker_was_up(chat, serving, within, deeds):
    till = shop.Till()
    async with serving(desk(idle=None, within=within), [call("pay")], deps=till):
        assert (await chat.send("Pay it")).confirmation
    await asyncio.sleep(1.1)
    sent = asyncio.create_task(chat.send("yes"))
    async with serving(desk(idle=None, within=7200, version=2), ["Right."], deps=till):
        assert (await sent).text == "Right."
    assert till.log == deeds


async def test_an_approval_times_out(chat, serving):
    till, spoken = shop.Till(), asyncio.Queue()

    async def on_reply(id, text):
        spoken.put_nowait(text)

    flow = Flow("shop", [Phase("talk", tools=[tool(shop.charge, approval_timeout=0.2)])])
    async with serving(
        flow, [call("charge", cents=5), "Nobody came."], deps=till, on_reply=on_reply
    ):
        [approval] = (await chat.send("Charge it")).approvals
        assert await spoken.get() == "Nobody came."
        assert (await rejection(chat.decide(approval.id, approve=True))).code == "stale"
    assert till.log == []


async def test_attachments_go_through_a_store_and_stay_out_of_the_history(client, queue, serving):
    @tool
    def scan(ctx):
        """Scan it."""
        return [ctx.attachments[0].name, BLUE]

    store, large = MemoryStore(), photo()
    chat = TemporalConversation(client, queue, task_queue=queue, store=store)
    flow = Flow("scans", [Phase("talk", "Talk.", tools=[scan])])
    async with serving(flow, [call("scan"), "Seen.", "Yes."], store=store) as model:
        await chat.send("Look.", attachments=[large])
        with pytest.raises(RejectedError, match="the limit is 10"):
            await chat.send("And these.", attachments=[RED] * 11)
        await chat.send("Sure?")
        lines = [line async for line in chat.export()]
    both = {each.ref.digest: each.data for each in (large, BLUE)}
    assert model.requests[2].files == both
    assert "photo.png" in model.requests[1].messages[-1].results[0].content
    assert (await store.get_attachments(queue, [*both, RED.ref.digest])).unwrap() == both
    history = await client.get_workflow_handle(queue).fetch_history()
    assert sum(event.ByteSize() for event in history.events) < 100_000
    assert sum(map(len, lines)) > len(large.data) and list(replay(lines))


async def test_a_bad_argument_is_refused_by_name_before_the_workflow_hears_of_it(chat):
    for request, words in (
        (chat.send(5), "A message is a string"),
        (chat.send("Hi.", answers=True), "answers= takes"),
        (chat.decide("1.t1", approve="no"), "approve= is True or False"),
        (chat.add_reply("Hi.", deliver="no"), "deliver= is True or False"),
        (chat.signal("next", {1: 2}), "The key 1 is not a string"),
        (chat.interrupt(turn="1"), "turn= is a reply's turn"),
    ):
        assert words in str(await rejection(request))


async def test_attachments_need_a_store_at_both_ends(client, queue, chat, serving):
    with pytest.raises(SetupError, match="both TemporalConversation and FlowWorker"):
        await chat.send("Look.", attachments=[RED])
    with pytest.raises(SetupError, match="open_store"):
        TemporalConversation(client, queue, task_queue=queue, store="memory:")
    chat = TemporalConversation(client, queue, task_queue=queue, store=MemoryStore())
    async with serving(CHAT, ["Hello."]):
        with pytest.raises(TurnError, match="given no store"):
            await chat.send("Look.", attachments=[RED])
        assert (await chat.send("Hi.")).text == "Hello."
