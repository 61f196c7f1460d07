"""A Temporal worker whose tasks never finish, for a test to kill. Its arguments: address, queue."""

import asyncio
import sys
from datetime import timedelta

from temporalio.client import Client

from turnstep import Action, Flow, Phase, tool
from turnstep.adapters.hosts.temporal import FlowWorker
from turnstep.specs import ScriptedModel, call

OPTIONS = {
    "heartbeat_timeout": 2,
    "sticky_queue_schedule_to_start_timeout": timedelta(seconds=1),
}


@tool(once=True)
async def charge(ctx) -> str:
    """Take the payment."""
    return await ctx.deps("charge", ctx.idempotency_key)


@tool(idempotent=True)
async def look_up(ctx) -> str:
    """Find the order."""
    return await ctx.deps("look_up", ctx.idempotency_key)


async def notify(ctx):
    await ctx.deps("notify", ctx.idempotency_key)


flow = Flow(
    "till",
    phases=[
        Phase("pay", "Take the payment.", tools=[charge, look_up]),
        Phase("thank", "Thank them.", actions=[Action(notify, at="enter")]),
    ],
)


async def hang(name, key="-"):
    print(name, key, flush=True)
    await asyncio.Event().wait()


async def answer(request):
    if request.messages[-1].text == "Pay":
        return [call("charge"), call("look_up")]
    return await hang("model")


async def main(address, queue):
    client, model = await Client.connect(address), ScriptedModel([answer, answer])
    await FlowWorker(client, flow, task_queue=queue, model=model, deps=hang, **OPTIONS).run()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
