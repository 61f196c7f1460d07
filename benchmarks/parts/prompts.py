"""`ConversationFlow.next_turn`, beside Promptise's."""

from time import process_time

from benchmarks.contender import samplers_of
from benchmarks.contenders.prompting import Prompting
from benchmarks.report import Figure, Section, table
from benchmarks.timing import duration, interleave, ratio

ROUNDS = 30


async def measure() -> Section:
    figures, rows = [], []
    for flow, new_text in (("block texts repeat", False), ("a new text every turn", True)):
        own, peer = [Prompting(name, new_text=new_text) for name in ("turnstep", "Promptise")]
        async with samplers_of([own, peer], process_time) as samplers:
            times = await interleave(samplers, ROUNDS)
        measure = f"`next_turn`, {flow}: time over Promptise's"
        figures.append(Figure(measure, ratio(times[own], times[peer]), "at most", 1))
        rows.append((flow, duration(times[own]), duration(times[peer])))
    return Section(figures, table(("flow", "turnstep", "Promptise"), rows))
