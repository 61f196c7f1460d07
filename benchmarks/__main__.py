"""Run the benchmarks. With no part named, run them all and write docs/benchmarks.md."""

import argparse
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks import page
from benchmarks.parts import PARTS, measure


def main() -> None:
    known = (*PARTS, "quick")
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(known)}")
    chosen = parser.parse_args().parts
    if unknown := [name for name in chosen if name not in known]:
        parser.error(f"There is no part {unknown[0]!r}. Choose from {', '.join(known)}.")
    sections = {}
    for name in chosen or PARTS:
        began = time.monotonic()
        # A process for each part, so that none inherits another's heap.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            sections[name] = process.submit(measure, name).result()
        seconds = time.monotonic() - began
        print(f"## {name} ({seconds:.0f} s)\n\n{sections[name].markdown()}\n", flush=True)
    if not chosen:
        page.write(sections)
        print(f"Wrote {page.PAGE} and its chart.", file=sys.stderr)


if __name__ == "__main__":
    main()
