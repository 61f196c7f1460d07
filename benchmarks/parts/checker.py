"""The checker, on each bundled example and on flows that are large in different ways."""

from time import process_time

from benchmarks import large_flows
from benchmarks.report import Figure, Section, table
from turnstep.cli.flows import BUNDLED, load_flow
from turnstep.specs import check
from turnstep.specs.rules import Host

LARGE = (
    ("{} phases with two edges each", large_flows.ladder, 50),
    ("{} setter tools and an edge on all their keys", large_flows.setters, 40),
    ("{} hand-written forms, each reachable from all", large_flows.hand_written_forms, 25),
    ("{} `Form`s of five fields", large_flows.nested_forms, 25),
    ("{} tools with no `sets=`", large_flows.undeclared_tools, 100),
    ("{} sub-flows of three phases, each on offer in all", large_flows.nested_subflows, 10),
)


def timed(flow, rules):
    """A check that leaves a rule undecided has not met its target, however soon it stopped."""
    times = []
    for _ in range(3):
        began = process_time()
        report = check(flow, rules)
        times.append(process_time() - began)
    return report, min(times) if report.complete else float("inf")


async def measure() -> Section:
    figures, rows = [], []
    for name in BUNDLED:
        loaded = load_flow(name)
        _, seconds = timed(loaded.flow, getattr(loaded.module, "RULES", ()))
        figures.append(Figure(f"`{name}`", seconds, "under", 5, " s"))
    for words, make, size in LARGE:
        flow, rules = make(size)
        report, seconds = timed(flow, rules)
        _, halved = timed(*make(size // 2))
        figures.append(Figure(words.format(size), seconds, "under", 10, " s"))
        own = sum(not isinstance(rule, Host) for rule in rules)
        counts = (own, len(report.findings), f"{report.states:,}", f"{seconds / halved:.1f}")
        rows.append((words.format(size), *map(str, counts)))
    head = (
        "flow",
        "its own rules",
        "findings",
        "sets of states",
        "times as long as at half the size",
    )
    return Section(figures, table(head, rows))
