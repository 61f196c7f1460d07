"""Worker processes that start in milliseconds, as forks of one that has done the imports.

That one has no threads and no connections, which pytest's own process cannot promise.
"""

import asyncio
import gc
import importlib
import json
import os
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

from tests.durability import jobs

KILLED = -signal.SIGKILL
LONGEST_LIFE = 60  # seconds, after which a worker that hangs ends itself


class Nursery:
    def __enter__(self):
        self._parent = subprocess.Popen(
            [sys.executable, "-m", "tests.durability.nursery"],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self

    def __exit__(self, *error):
        self._parent.communicate()

    def start(self, job, **arguments):
        """Run one of `jobs` in a new process, and give its id."""
        return self._ask("start", job.__name__, arguments)

    def wait(self, pid):
        """The process's exit status."""
        return self._ask("wait", pid)

    def run(self, job, **arguments):
        return self.wait(self.start(job, **arguments))

    def kill_on_cue(self, job, delay, **arguments):
        """Run a job, and kill it `delay` seconds after it calls its `cue`. Gives its status."""
        return self._ask("kill_on_cue", job.__name__, arguments, delay)

    def _ask(self, *request):
        print(json.dumps(request), file=self._parent.stdin, flush=True)
        return json.loads(self._parent.stdout.readline())


class _Parent:
    def __init__(self):
        self.children = set()

    def start(self, job, arguments):
        if pid := os.fork():
            self.children.add(pid)
            return pid
        try:
            signal.alarm(LONGEST_LIFE)
            asyncio.run(getattr(jobs, job)(**arguments))
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def wait(self, pid):
        self.children.remove(pid)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def kill_on_cue(self, job, arguments, delay):
        heard, cue = os.pipe()
        pid = self.start(job, arguments | {"cue": lambda: os.write(cue, b"!")})
        os.close(cue)
        if os.read(heard, 1):
            time.sleep(delay)
            os.kill(pid, signal.SIGKILL)
        os.close(heard)
        return self.wait(pid)

    def serve(self):
        try:
            for line in sys.stdin:
                name, *arguments = json.loads(line)
                print(getattr(self, name)(*arguments), flush=True)
        finally:
            for pid in self.children:
                os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    for kind in ("sqlite", "postgres"):
        importlib.import_module(f"turnstep.adapters.stores.{kind}")
    asyncio.run(jobs.warm_up())
    gc.freeze()
    _Parent().serve()
