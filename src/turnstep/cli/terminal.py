"""Printing. Results go to standard output, and all else to standard error.

Anything printed may hold a user's or a model's words. So nothing is read as markup, and control
characters are shown rather than obeyed.
"""

import io
import os
import re
import sys
from typing import Literal, TextIO

Style = Literal["bold", "dim", "red", "green", "yellow", "cyan"]

_CODES: dict[Style, int] = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}

# The C0 and C1 controls but for tab and newline, and the marks that reorder the text after them.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def prepare_streams() -> None:
    """Write UTF-8 whatever the locale, so that a pipe carries the same text everywhere.

    Python has `None` for a closed stream. Such an input is empty, and such notes go unread.
    """
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BytesIO())
    sys.stderr = sys.stderr or io.StringIO()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def safe(text: str) -> str:
    """The text with each control character spelt out, as JSON would spell it."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def one_line(text: str, width: int | None = None) -> str:
    """The text as one safe line, cut to `width` characters."""
    if width is not None and len(text) > width:
        text = text[: width - 1] + "…"
    return safe(text).replace("\n", "\\n").replace("\t", "\\t")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def write(stream: TextIO, text: str, style: Style | None = None, end: str = "\n") -> None:
    text = safe(text)
    if style and stream.isatty() and not os.environ.get("NO_COLOR"):
        text = f"\x1b[{_CODES[style]}m{text}\x1b[0m"
    stream.write(text + end)
    stream.flush()


def out(text: str = "", style: Style | None = None, end: str = "\n") -> None:
    """Print a result."""
    write(sys.stdout, text, style, end)


def note(text: str = "", style: Style | None = "dim", end: str = "\n") -> None:
    """Print something that is no part of the result."""
    write(sys.stderr, text, style, end)
