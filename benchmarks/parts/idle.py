"""The memory that a conversation with a full window takes between turns."""

import gc
import tracemalloc

from benchmarks.contender import Contender, Driver
from benchmarks.contenders import bare, burr, langgraph, openai_agents, ours, pydantic_ai
from benchmarks.report import Figure, Section, table
from benchmarks.scratch import scratch
from benchmarks.workload import CYCLE

CONVERSATIONS = 8


async def measure() -> Section:
    with scratch() as folder:
        kernel, stored = ours.Kernel(), ours.OnSqlite(folder / "idle.db", "normal")
        # OpenAI Agents' own session is left out: SQLite's memory is hidden from tracemalloc.
        peers = [
            *(burr.Default(), burr.Tuned(), langgraph.Default(), langgraph.Tuned()),
            *(pydantic_ai.Default(), pydantic_ai.Tuned(), openai_agents.Tuned()),
        ]
        everyone = [bare.InMemory(), kernel, stored, ours.Hosted(), *peers]
        sizes = {each: await _bytes_held(each) for each in everyone}
    least = min(peers, key=sizes.__getitem__)
    figures = [
        Figure(
            f"idle conversation, {what}: memory over the smallest peer's ({least})",
            sizes[own] / sizes[least],
            "under",
            1,
        )
        for what, own in (("kernel state", kernel), ("in a `Runtime` on SQLite", stored))
    ]
    rows = [
        (each.name, f"{sizes[each] / 1000:.1f} kB") for each in sorted(sizes, key=sizes.__getitem__)
    ]
    return Section(figures, table(("contender", "a conversation"), rows))


async def _bytes_held(contender: Contender) -> float:
    """What each further conversation adds, once the first have filled the library's caches."""
    async with contender:
        await (await Driver.start(contender)).warm_up()
        talks, totals = [], []
        tracemalloc.start()
        try:
            for count in (1, CONVERSATIONS):
                for _ in range(count):
                    talks.append(await contender.conversation(f"chat-{len(talks)}"))
                    await Driver(contender, talks[-1]).take(CYCLE)
                gc.collect()
                totals.append(tracemalloc.get_traced_memory()[0])
        finally:
            tracemalloc.stop()
    return (totals[1] - totals[0]) / CONVERSATIONS
