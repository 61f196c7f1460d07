"""Telling the user what went wrong, in a line or two."""

import logging
import sysconfig
import traceback
from pathlib import Path

from turnstep.adapters.errors import TurnstepError
from turnstep.cli import terminal

FAILED = 1
"""The exit status for a finding or a failed turn."""

WRONG_USE = 2
"""The exit status for wrong use or input."""

_HERE = Path(__file__).parent
_NOT_THE_USERS = (
    "<",
    str(_HERE),
    str(_HERE.parent / "adapters"),
    str(_HERE.parent / "kernel"),
    sysconfig.get_path("stdlib"),
    sysconfig.get_path("purelib"),
)


class InputError(TurnstepError):
    """An argument, or what it names, is wrong. The message gives the cause and the fix."""


class _Notes(logging.Handler):
    with_tracebacks = False

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        self.show_traceback(error)
        cause = f": {explain(error)}" if error else ""
        terminal.note(record.getMessage() + cause, "yellow")

    def show_traceback(self, error: BaseException | None) -> None:
        if error is not None and self.with_tracebacks:
            terminal.note("".join(traceback.format_exception(error)).rstrip())


_notes = _Notes(logging.WARNING)


def report_logs(with_tracebacks: bool) -> None:
    """Show the library's warnings and errors as notes."""
    _notes.with_tracebacks = with_tracebacks
    logging.getLogger("turnstep").addHandler(_notes)


def report(error: TurnstepError) -> None:
    _notes.show_traceback(error.__cause__)
    terminal.note(f"Error: {error}", "red")


def explain(error: BaseException) -> str:
    """An exception from a flow's code, after the last line of that code that it passed through."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{_short(error.filename)}:{error.lineno}: {type(error).__name__}: {error.msg}"
    words = str(error) if isinstance(error, TurnstepError) else f"{type(error).__name__}: {error}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(_NOT_THE_USERS):
            return f"{_short(frame.filename)}:{frame.lineno}: {words}"
    return words


def _short(filename: str) -> Path:
    path = Path(filename)
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
