"""Compare the checker with many more flows than the tests do.

python -m tests.checker.oracle --exhausted 20000 --sampled 5000
"""

import argparse
import gc
import sys
from collections import Counter
from itertools import count, islice
from multiprocessing import Pool
from typing import NamedTuple

from tests.checker.oracle import evidence_of, features

_BATCH = 500


class Outcome(NamedTuple):
    counts: Counter
    features: frozenset
    faults: list[str]


def compare(seed, small):
    evidence = evidence_of(seed, small=small)
    runs, faults = evidence.runs, [f"Seed {seed}: {fault}" for fault in evidence.faults()]
    counts = Counter(flows=1, exhausted=runs.complete, steps=len(runs.moves), faults=len(faults))
    counts.update({"broken rules": len(evidence.broken), "states at rest": len(evidence.rests)})
    return Outcome(counts, evidence.world.features if runs.complete else frozenset(), faults)


def run(pool, seeds, measure, wanted):
    """Go on until there are enough. A small flow that is cut short is compared, but not counted."""
    total, used = Counter(), Counter(dict.fromkeys(features.ODDS, 0))
    while (left := wanted - total[measure]) > 0:
        batch = [(seed, measure == "exhausted") for seed in islice(seeds, min(left, _BATCH))]
        for outcome in pool.starmap(compare, batch, chunksize=5):
            total += outcome.counts
            used.update(outcome.features)
            for fault in outcome.faults[:1]:
                print(fault, flush=True)
        print(", ".join(f"{n:,} {what}" for what, n in total.items()), flush=True)
    if total["exhausted"]:
        name, least = used.most_common()[-1]
        print(f"Each feature is in at least {least} of the exhausted flows, as {name} is.")
    return total["faults"]


def main():
    parser = argparse.ArgumentParser(description="Compare the checker with real conversations.")
    parser.add_argument("--exhausted", type=int, default=0, help="small flows to run in every way")
    parser.add_argument("--sampled", type=int, default=0, help="larger flows to run at random")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, help="processes, by default one for each core")
    options = parser.parse_args()
    # A run makes millions of objects and no cycles, so the collector need seldom look at them.
    with Pool(options.jobs, gc.set_threshold, (100_000,)) as pool:
        faults = run(pool, count(options.first_seed), "exhausted", options.exhausted)
        faults += run(pool, count(options.first_seed), "flows", options.sampled)
    print(f"The checker disagreed with the real runs {faults} times.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
