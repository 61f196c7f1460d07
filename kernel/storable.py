"""Whether a value is within the limits, and would come back from JSON the same."""

from math import isfinite

import msgspec

from turnstep.effects import Data, Json
from turnstep.kernel.parts import Limits

MAX_NESTING = 200
"""The most that `Limits.nesting` may allow. Deeper values are not safe to compare or copy."""

WIDEST = Limits(nesting=MAX_NESTING)


def encodes(value: object) -> bool:
    try:
        msgspec.json.encode(value)
    except (ValueError, TypeError, RecursionError):
        return False
    return True


def data_fault(data: Data, limits: Limits) -> str | None:
    """Why `data` could not be stored and read back the same."""
    for key, value in data.items():
        if type(key) is not str:
            return f"The key {key!r} is not a string. Use strings as keys."
        if fault := _value_fault(value, limits.nesting):
            return f"The value of {key[:100]!r} {fault}"
    return None


def size_fault(value: object, limits: Limits) -> str | None:
    try:
        size = len(msgspec.json.encode(value))
    except ValueError:
        return "The data holds a lone surrogate or a number too long to store. Replace it."
    if size > limits.state_bytes:
        return (
            f"The conversation's data would take {size} bytes, and the limit is "
            f"{limits.state_bytes}. Keep less in it, or raise Limits.state_bytes."
        )
    return None


def exceeds(text: str, limit: int) -> bool:
    """Whether the text takes more than `limit` bytes of UTF-8."""
    if len(text) * 4 <= limit:
        return False
    return len(text) > limit or len(text.encode(errors="surrogatepass")) > limit


def _value_fault(value: Json, nesting: int) -> str | None:
    level = [value]
    for _ in range(nesting):
        below: list[Json] = []
        for item in level:
            if type(item) is list:
                below += item
            elif type(item) is dict and all(type(key) is str for key in item):
                below += item.values()
            elif not _is_scalar(item):
                return (
                    f"holds a {type(item).__name__} that is not JSON. Use strings, finite "
                    "numbers, booleans, None, lists, and dicts with string keys."
                )
        if not below:
            return None
        # Taking each object once keeps a value that contains itself from multiplying.
        level = list({id(item): item for item in below}.values())
    return f"is nested more than {nesting} deep. Flatten it, or raise Limits.nesting."


def _is_scalar(item: Json) -> bool:
    return (
        item is None or type(item) in (str, int, bool) or (type(item) is float and isfinite(item))
    )
