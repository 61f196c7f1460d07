"""Runs the `turnstep` command: in a process of its own, or quickly in this one."""

import io
import logging
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from turnstep.cli import main

SCRIPT = str(Path(sys.executable).with_name("turnstep"))

_SETTINGS = ("UV", "TURNSTEP_", "OPENAI_", "ANTHROPIC_", "GEMINI_", "OLLAMA_")


def environment(env=None):
    """This process's variables with `env`, and without the developer's own keys and models."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_SETTINGS)}
    kept["PATH"] = os.pathsep.join([str(Path(SCRIPT).parent), *os.get_exec_path()])
    return kept | (env or {})


def turnstep(*arguments, input="", env=None, cwd=None):
    """Run the installed command. Gives `returncode`, and `stdout` and `stderr` as text."""
    done = subprocess.run(
        [SCRIPT, *map(str, arguments)],
        input=_as_bytes(input),
        env=environment(env),
        cwd=cwd,
        capture_output=True,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr or "--traceback" in arguments, done.stderr
    return done


def in_process(*arguments, input="", env=None, cwd=None):
    """As `turnstep`, without the cost of starting Python. Not for async tests."""
    arguments = list(map(str, arguments))
    stdout, stderr, status = io.StringIO(), io.StringIO(), 0
    before = set(sys.modules)
    with (
        patch.dict(os.environ, environment(env), clear=True),
        patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(_as_bytes(input)))),
        patch.object(sys, "path", list(sys.path)),
        patch.object(logging.getLogger("turnstep"), "handlers", []),
        chdir(cwd or "."),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        try:
            main(arguments)
        except SystemExit as exit:
            status = exit.code
    if cwd:
        _forget(set(sys.modules) - before, cwd)
    return subprocess.CompletedProcess(arguments, status, stdout.getvalue(), stderr.getvalue())


def _forget(modules, folder):
    for name in modules:
        if Path(getattr(sys.modules[name], "__file__", None) or "").is_relative_to(folder):
            del sys.modules[name]


def _as_bytes(text):
    return text if isinstance(text, bytes) else text.encode()
