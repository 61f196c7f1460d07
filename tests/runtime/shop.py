"""One small shop from both front ends, and the fakes that the runtime's tests put around it."""

import asyncio

from returns.result import Failure, Success

from tests.durability.virtual import Process, now
from turnstep import (
    Action,
    ConversationFlow,
    Edge,
    Flow,
    Phase,
    Runtime,
    Section,
    go,
    phase,
    tool,
)
from turnstep.adapters.stores.memory import MemoryStore
from turnstep.effects import ModelReply, Problem, StoreProblem
from turnstep.specs import ScriptedModel

LEASE = 10.0
OUTAGE = Problem("invalid", "The fake provider is down.")


class Till:
    """The shop's `deps`. It logs what is done, and each deed takes `seconds`."""

    def __init__(self, seconds=0):
        self.seconds = seconds
        self.log = []
        self.keys = []

    async def do(self, deed, ctx):
        self.log.append(deed)
        self.keys.append(ctx.idempotency_key)
        await asyncio.sleep(self.seconds)
        return f"done: {deed}"


@tool(approval=True, once=True)
async def charge(ctx, cents: int):
    """Take a payment."""
    return await ctx.deps.do(f"charge {cents}", ctx)


@tool
async def ship(ctx):
    """Send the parcel."""
    return await ctx.deps.do("ship", ctx)


@tool(idempotent=True)
async def stock(ctx):
    """Count the stock."""
    return await ctx.deps.do("stock", ctx)


@tool(goes_to=["checkout"])
async def pick(item: str):
    """Put an item in the basket."""
    return go("checkout", state={"item": item})


async def survey(ctx):
    await ctx.deps.do("survey", ctx)


EDGES = [Edge("checkout", "done", on="paid")]
BROWSE = {"blocks": [Section("job", "Help them choose.")], "tools": [pick, stock, ship, charge]}
CHECKOUT = {
    "blocks": [Section("job", "Take their money.")],
    "tools": [charge],
    "actions": [Action(survey, at="turn_end")],
}


def declared(**options):
    phases = [
        Phase("browse", **BROWSE),
        Phase("checkout", **CHECKOUT),
        Phase("done", final=True, say="Goodbye."),
    ]
    return Flow("shop", phases, edges=EDGES, **options)


def as_class(**options):
    class Shop(ConversationFlow):
        edges = EDGES

        @phase("browse", initial=True, **BROWSE)
        async def browse(self, ctx):
            pass

        @phase("checkout", **CHECKOUT)
        async def checkout(self, ctx):
            pass

        @phase("done", final=True, say="Goodbye.")
        async def done(self, ctx):
            pass

    return type("Shop", (Shop,), options)


def slowly(answer, seconds=1):
    """A line of a script that takes its time."""

    async def line(request):
        await asyncio.sleep(seconds)
        return answer

    return line


class Typist:
    """A fake model that writes each reply a word a second."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.requests = []

    async def complete(self, request, params, on_text):
        self.requests.append(request)
        text = self.replies.pop(0)
        for word in text.replace(" ", " \0").split("\0"):
            await asyncio.sleep(1)
            if on_text is not None:
                on_text(word)
        return Success(ModelReply.of(text))


class Flaky(MemoryStore):
    """A store in virtual time that counts its reads, and refuses writes while it is `full`."""

    def __init__(self):
        super().__init__(clock=now)
        self.full = False
        self.latency = 0
        self.loses_next_acknowledgement = False
        self.records_read = 0

    async def append(self, write):
        if self.latency:
            await asyncio.sleep(self.latency)
        if not self.full:
            result = await super().append(write)
            if not self.loses_next_acknowledgement:
                return result
        self.loses_next_acknowledgement = False
        return Failure(StoreProblem("unavailable", "The fake disk is full."))

    async def read(self, conversation_id, start, limit):
        result = await super().read(conversation_id, start, limit)
        self.records_read += len(page.records) if (page := result.unwrap()) else 0
        return result


class Worker:
    """A runtime with a scripted model and a `Till`, and its conversation "c"."""

    def __init__(self, flow, *script, beside=None, seconds=0, **options):
        self.store = beside.store if beside else options.pop("store", None) or Flaky()
        self.till = beside.till if beside else Till(seconds)
        self.model = options.pop("model", None) or ScriptedModel(script)
        self.runtime = Runtime(flow, model=self.model, store=self.store, deps=self.till, **options)
        self.chat = self.runtime.conversation("c")

    async def dies_during(self, work, after=0.5):
        process = Process()
        process.spawn(work)
        await asyncio.sleep(after)
        process.kill()


async def begun(work, seconds=0.1):
    """A task that has had a moment to get going."""
    task = asyncio.ensure_future(work)
    await asyncio.sleep(seconds)
    return task


async def said(chat):
    return [message.text for message in await chat.transcript() if message.text]


async def results(chat):
    return [result.content for message in await chat.transcript() for result in message.results]
