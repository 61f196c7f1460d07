"""The command: run the named parts."""

import asyncio
import sys
from importlib import import_module

for name in sys.argv[1:]:
    print(asyncio.run(import_module(f"benchmarks.parts.{name}").measure()).markdown())
