"""The example service with a fake model, for uvicorn's workers to import."""

import asyncio
import os

from tests.hosts.flows import SHOP
from turnstep import Runtime
from turnstep.effects import Problem
from turnstep.examples.embedding.service import create_app
from turnstep.specs import ScriptedModel


def answer(request):
    """The workers share one script by counting the lines of a file."""
    text = request.messages[-1].text
    if text.endswith("Fail"):
        return Problem("invalid", "A word for the operator.")
    if text.endswith("Echo"):
        return "One\n\ndata: two"
    with open(os.environ["REQUEST_LOG"], "a+") as log:
        log.write(f"{os.getpid()}\n")
        log.seek(0)
        return SHOP.script[len(log.readlines()) - 1]


class FakeModel(ScriptedModel):
    async def complete(self, request, params, on_text):
        if request.messages[-1].text == "Stall":
            on_text("Once upon")
            await asyncio.Event().wait()
        return await super().complete(request, params, on_text)


runtime = Runtime(SHOP.flow, model=FakeModel([answer] * 99), store=os.environ["TURNSTEP_STORE"])
app = create_app(runtime)


@app.get("/pid")
async def pid():
    return os.getpid()
