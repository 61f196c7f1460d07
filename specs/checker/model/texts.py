"""Texts of the `format` or the `pattern` that a JSON Schema asks for."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from ipaddress import IPv4Address, IPv6Address
from random import Random
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from rstr.xeger import Xeger

from turnstep.effects import Data, Json

_DRAWS = 12


class Format(NamedTuple):
    """An example, with a place for a digit, and the type or the pattern that reads such a text."""

    example: str
    reader: type | str


FORMATS = {
    "date": Format("2030-01-0{}", date),
    "date-time": Format("2030-01-0{}T12:00:00Z", datetime),
    "time": Format("12:0{}:00", time),
    "duration": Format("P{}D", timedelta),
    "decimal": Format("{}", r"-?\d+(\.\d+)?(E[-+]?\d+)?"),
    "uuid": Format("00000000-0000-4000-8000-00000000000{}", UUID),
    "uuid4": Format("00000000-0000-4000-8000-00000000000{}", UUID),
    "email": Format("user{}@example.com", r"\S+@\S+\.\S+"),
    "uri": Format("https://example.com/{}", r"\w+://\S+"),
    "ipv4": Format("192.0.2.{}", IPv4Address),
    "ipv6": Format("2001:db8::{}", IPv6Address),
    "base64": Format("AAA{}", r"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?"),
}


def has_format(value: Json, name: str) -> bool:
    """As in JSON Schema, a format that is not known admits any text, and none judges a number."""
    if not isinstance(value, str) or name not in FORMATS:
        return True
    if isinstance(reader := FORMATS[name].reader, str):
        return re.fullmatch(reader, value) is not None
    try:
        msgspec.convert(value, reader, dec_hook=lambda kind, text: kind(text))
    except ValueError:
        return False
    return True


def texts(schema: Data) -> Iterator[str]:
    """Some that are likely to fit a string's schema, the plainest first."""
    known = FORMATS.get(schema.get("format") or schema.get("contentEncoding", ""))
    shortest, longest = schema.get("minLength", 0), schema.get("maxLength")
    for digit in (1, 2, 3):
        text = known.example.format(digit) if known else f"A{digit}"
        yield text.ljust(shortest, "0") if longest != 1 else str(digit)
    if "pattern" in schema:
        for repeats in (2, shortest, 2 * shortest):
            yield from _matching(schema["pattern"], repeats)


def _matching(pattern: str, repeats: int) -> Iterator[str]:
    maker = Xeger(_Legible(0), star_plus_limit=repeats)
    with suppress(re.error, LookupError):  # The library does not know every construct.
        yield from (maker.xeger(pattern) for _ in range(_DRAWS))


class _Legible(Random):
    """Draws letters and digits where it can, and the same ones in every process."""

    def choice(self, seq: Any) -> Any:
        if all(isinstance(each, str) for each in seq):
            seq = sorted([each for each in seq if each.isalnum()] or seq)
        return super().choice(seq)

    def randint(self, a: int, b: int) -> int:
        """For `x{5,}`, the library's limit on repeats may be less than the pattern's least."""
        return super().randint(a, max(a, b))
