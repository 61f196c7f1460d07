"""The time to import, in a new interpreter."""

import os
import subprocess
import sys
from functools import partial

from benchmarks.report import Figure, Section, table
from benchmarks.timing import duration, interleave, ratio

ROUNDS = 11
OURS = "from turnstep import Flow, Runtime"
KERNEL = "from turnstep.kernel import step"
BURR = "from burr.core import ApplicationBuilder, State, action"


async def measure() -> Section:
    samplers = {line: partial(_seconds, line) for line in (KERNEL, OURS, BURR)}
    await interleave(samplers, 1)  # Leaves the bytecode compiled, and the files in memory.
    times = await interleave(samplers, ROUNDS)
    measure = f"`{OURS}`: time over importing Burr's core"
    rows = [(f"`{line}`", duration(samples)) for line, samples in times.items()]
    return Section(
        [Figure(measure, ratio(times[OURS], times[BURR]), "under", 1)],
        table(("import", "time"), rows),
    )


async def _seconds(line: str) -> float:
    program = f"from time import process_time as now; began = now(); {line}; print(now() - began)"
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return float(subprocess.check_output([sys.executable, "-c", program], env=env))
