"""A turn in memory, in every library that runs whole turns."""

from statistics import median
from time import process_time

from benchmarks.chart import chart
from benchmarks.contender import samplers_of
from benchmarks.contenders import bare, burr, langgraph, openai_agents, ours, pydantic_ai
from benchmarks.report import Figure, Section, table
from benchmarks.timing import duration, interleave, ratio

ROUNDS = 21


async def measure() -> Section:
    kernel, hosted, plain_burr = ours.Kernel(), ours.Hosted(), burr.Default()
    peers = [
        *(plain_burr, burr.OneAction(), burr.Tuned()),
        *(langgraph.Default(), langgraph.Tuned()),
        *(pydantic_ai.Default(), pydantic_ai.Tuned()),
        *(openai_agents.Default(), openai_agents.Tuned()),
    ]
    async with samplers_of([bare.InMemory(), kernel, hosted, *peers], process_time) as samplers:
        times = await interleave(samplers, ROUNDS)
    fastest = min(peers, key=lambda peer: median(times[peer]))
    figures = [
        Figure(measure, ratio(times[peer], times[own]), "at least", target)
        for measure, peer, own, target in [
            (f"kernel turn: times faster than the fastest peer ({fastest})", fastest, kernel, 15),
            ("kernel turn: times faster than Burr, untuned", plain_burr, kernel, 5),
            (f"`Runtime` turn: times faster than the fastest peer ({fastest})", fastest, hosted, 2),
        ]
    ]
    rows = [
        (
            each.name,
            duration(times[each]),
            *[
                "" if each is own else str(ratio(times[each], times[own]))
                for own in (kernel, hosted)
            ],
        )
        for each in sorted(times, key=lambda each: median(times[each]))
    ]
    return Section(
        figures,
        table(("contender", "a turn", "over the kernel's", "over `Runtime`'s"), rows),
        chart(
            "Processor time for one turn with an instant model (logarithmic; left is faster)",
            {each.name: samples for each, samples in times.items()},
        ),
    )
