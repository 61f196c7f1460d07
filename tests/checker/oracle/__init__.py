"""An oracle for the checker: what random flows really do, found with none of its reasoning.

    features ─▶ flows ─▶ world ─▶ runs ─▶ rules ─▶ comparing

A seed draws some `features`, from which `flows` makes a flow. Its `world` says which events may
come in each state, with real values. `runs` gives each of them to the real `step`, in each state
that comes of that, until there is no new one. So it has every conversation of that world, of any
length. `rules` reads off which rules some conversation breaks.

`comparing` then demands two things. The checker proves none of those rules. And its model has each
state in which a conversation comes to rest, which shows a hole even where this flow is too small
for a rule to fall through it.

A flow that is not `small` has too many states for that, and gets some random runs instead.
"""

from random import Random

from tests.checker.oracle.comparing import Evidence
from tests.checker.oracle.runs import every_run, random_runs
from tests.checker.oracle.world import World

MOST_STEPS = 4000
"""Where the runs of a small flow are cut short, since a few have millions of states."""


def evidence_of(seed, *, small=True, with_just=None):
    world = World(seed, small=small, with_just=with_just)
    runs = every_run(world, MOST_STEPS) if small else random_runs(world, Random(seed))
    return Evidence(world, runs)
