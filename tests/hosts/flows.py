"""The flows and scripts that every host must run as `Runtime` does."""

from typing import NamedTuple

from turnstep import Action, Edge, Flow, Identity, Memory, Phase, Runtime, Section, Template, tool
from turnstep.specs import ScriptedModel, call


class Scenario(NamedTuple):
    flow: Flow
    messages: list
    script: list


class Record(NamedTuple):
    replies: list
    transcript: list
    requests: list


@tool(idempotent=True)
def price(item: str) -> str:
    """Look up a price."""
    return f"The {item} costs 40."


@tool(approval=True, once=True)
def charge(euros: int) -> str:
    """Take the payment."""
    return f"Charged {euros}."


SHOP = Scenario(
    Flow(
        "shop",
        base_blocks=[Identity("a shop assistant")],
        memories=[Memory("main", window=8)],
        phases=[
            Phase("browse", "Help them choose.", tools=[price]),
            Phase("pay", "Take the payment.", tools=[charge]),
            Phase("done", say="Thank you for your order.", final=True),
        ],
        edges=[Edge("browse", "pay", on="checkout"), Edge("pay", "done", on="finish")],
    ),
    ["Hello", "How much are the lamp and the rug?", "The lamp, s'il vous plaît", "Pay", "Bye"],
    [
        "Welcome.",
        ["One moment.", call("price", item="lamp"), call("price", item="rug")],
        "Each is 40.",
        call("checkout"),
        "Shall I charge 40?",
        call("charge", euros=40),
        "Paid.",
        call("finish"),
    ],
)


def note_name(ctx):
    if ctx.turn == 2:
        ctx.state["name"] = ctx.history[-1]["content"]
        ctx.transition("advise")


def count_replies(ctx, reply):
    ctx.state["replies"] = ctx.state.get("replies", 0) + 1


def wrap_up(ctx):
    if ctx.turn == 4:
        ctx.transition("close")


def file_notes(ctx):
    ctx.local["filed"] = True


INTERVIEW = Scenario(
    Flow(
        "interview",
        base_blocks=[Section("count", lambda ctx: f"Replies: {ctx.state.get('replies', 0)}")],
        after_reply=count_replies,
        phases=[
            Phase("ask", "Ask for their name.", handler=note_name),
            Phase(
                "advise",
                Template("Advise {name}."),
                handler=wrap_up,
                actions=[Action(file_notes, at="turn_end")],
            ),
            Phase("close", "Say goodbye.", final=True, context="reset"),
        ],
    ),
    ["Hello", "Ada", "What should I read?", "Thanks"],
    ["Your name?", "How can I help, Ada?", "Try Babbage.", "Goodbye."],
)


async def converse(chat, messages):
    """Send each message, and approve whatever is asked."""
    replies = []
    for number, text in enumerate(messages):
        replies.append(await chat.send(text, id=f"m{number}"))
        while replies[-1].approvals:
            replies.append(await chat.decide(replies[-1].approvals[0].id, approve=True))
    return replies


async def on_runtime(scenario):
    model = ScriptedModel(scenario.script)
    async with Runtime(scenario.flow, model=model) as runtime:
        chat = runtime.conversation()
        replies = await converse(chat, scenario.messages)
        assert replies[-1].ended and not model.script
        return Record(replies, await chat.transcript(), model.requests)


def said(transcript):
    return [message.text for message in transcript if message.role == "assistant" and message.text]
