"""Four processes that serve the same conversations on PostgreSQL, all at once."""

import asyncio
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from time import perf_counter
from typing import NamedTuple

from returns.result import Result, Success

from benchmarks import workload
from benchmarks.contender import check
from benchmarks.contenders import ours
from benchmarks.report import Figure, Section, table
from benchmarks.timing import duration
from tests.stores.postgres import MISSING, Postgres, find_programs
from turnstep import Runtime, TurnstepError
from turnstep.effects import ModelReply, Problem, Request

PROCESSES = 4
CONVERSATIONS = 1_000


class Served(NamedTuple):
    model_calls: int
    errors: int


class FakeMirror:
    """Answers a message with its own text reversed, so that a reply shows what it belongs to."""

    calls = 0

    async def complete(self, request: Request, *_: object) -> Result[ModelReply, Problem]:
        self.calls += 1
        return Success(ModelReply.of(request.messages[-1].text[::-1]))


async def measure() -> Section:
    if find_programs() is None:
        return Section([], f"Not measured. {MISSING}")
    with Postgres(durable=True) as server:
        url, began = server.database(), perf_counter()
        with ProcessPoolExecutor(PROCESSES, get_context("spawn")) as pool:
            served = list(pool.map(partial(_work, url), range(PROCESSES)))
        seconds = perf_counter() - began
        lost, doubled = await audit(url, CONVERSATIONS)
    turns = PROCESSES * CONVERSATIONS
    what = f"{PROCESSES} processes, {CONVERSATIONS:,} conversations"
    figures = [
        Figure(f"{what}: turns lost", lost, "at most", 0),
        Figure(f"{what}: turns doubled", doubled, "at most", 0),
    ]
    row = (
        f"{2 * turns:,}",
        f"{sum(each.errors for each in served):,}",
        f"{turns:,}",
        f"{sum(each.model_calls for each in served):,}",
        duration([seconds]),
    )
    head = ("sends", "sends that raised", "distinct messages", "model calls", "time")
    return Section(figures, table(head, [row]))


async def serve(url: str, process: int, conversations: int) -> Served:
    """Send each conversation this process's message, and then repeat its neighbour's."""
    model, errors = FakeMirror(), 0

    async def converse(number: int) -> None:
        nonlocal errors
        chat = runtime.conversation(f"chat-{number}")
        for sender in (process, (process + 1) % PROCESSES):
            text = _message(number, sender)
            try:
                reply = await chat.send(text, id=f"message-{sender}")
            except TurnstepError:
                errors += 1
            else:
                check(reply.text, text[::-1], f"The reply to message {sender} of {chat.id}")

    async with Runtime(ours.support(), model=model, store=url) as runtime:
        await asyncio.gather(*map(converse, range(conversations)))
    return Served(model.calls, errors)


async def audit(url: str, conversations: int) -> tuple[int, int]:
    """How many turns the stored transcripts lack, and how many they have too often."""
    lost = doubled = 0
    async with Runtime(ours.support(), model=FakeMirror(), store=url) as runtime:
        for number in range(conversations):
            transcript = await runtime.conversation(f"chat-{number}").transcript()
            texts = [message.text for message in transcript]
            found = Counter(zip(texts[::2], [*texts[1::2], ""], strict=False))
            messages = [_message(number, sender) for sender in range(PROCESSES)]
            wanted = Counter((text, text[::-1]) for text in messages)
            lost += (wanted - found).total()
            doubled += (found - wanted).total()
    return lost, doubled


def _work(url: str, process: int) -> Served:
    return asyncio.run(serve(url, process, CONVERSATIONS))


def _message(conversation: int, sender: int) -> str:
    return workload.message(conversation * PROCESSES + sender)
