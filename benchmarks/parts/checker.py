"""The checker, on each bundled example and on a flow of 50 phases."""

from time import process_time

from benchmarks.report import Figure, Section, table
from turnstep import Edge, Flow, Phase
from turnstep.cli.flows import BUNDLED, load_flow
from turnstep.specs import check

PHASES = 50


def ladder(size: int) -> Flow:
    """From each phase the model may go on or fall halfway back. Past the last is the end."""
    names = [f"step_{number}" for number in range(size)]
    phases = [Phase(name, f"Help the customer with {name}.") for name in names]
    edges = []
    for number, name in enumerate(names):
        onward = names[number + 1] if number + 1 < size else "done"
        edges.append(Edge(name, onward, on="go_on"))
        edges.append(Edge(name, names[number // 2] if number else "done", on="go_back"))
    return Flow("ladder", [*phases, Phase("done", say="Goodbye.", final=True)], edges=edges)


async def measure() -> Section:
    jobs = []
    for name in BUNDLED:
        loaded = load_flow(name)
        jobs.append((f"`{name}`", loaded.flow, getattr(loaded.module, "RULES", ()), 5))
    jobs.append((f"{PHASES} phases with two edges each", ladder(PHASES), (), 10))
    figures, rows = [], []
    for name, flow, rules, target in jobs:
        began = process_time()
        report = check(flow, rules)
        seconds = process_time() - began
        # A search that ran out of budget has not met its target, however soon it stopped.
        result = seconds if report.complete else float("inf")
        figures.append(Figure(f"complete search of {name}", result, "under", target, " s"))
        rows.append((name, f"{len(rules)}", f"{report.states:,}", f"{len(report.findings)}"))
    return Section(figures, table(("flow", "its own rules", "states", "findings"), rows))
