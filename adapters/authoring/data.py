"""Getting a conversation's data to the author's code, and its changes back, as JSON."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import msgspec

from turnstep.adapters.authoring.callbacks import a_kind
from turnstep.adapters.errors import RejectedError
from turnstep.effects import Data, Json, Patch
from turnstep.kernel.storable import MAX_NESTING


class Unstorable(RejectedError):
    """A value that no journal can hold."""

    def __init__(self, reason: str) -> None:
        super().__init__("invalid", reason)
        self.args = (reason,)


def private_copy(data: Data) -> Data:
    copied: Data = msgspec.to_builtins(data)
    return copied


def as_json(value: object, where: str) -> Json:
    """A copy made of JSON's own types. Raises `Unstorable`, which names `where`."""
    try:
        copied = _plain(value, 0)
        msgspec.json.encode(copied)  # It refuses lone surrogates, and numbers too long to read.
    except ValueError as error:
        raise Unstorable(
            f"{where} is not JSON: {error}. Keep only None, booleans, numbers, strings, lists "
            "and dicts there."
        ) from None
    return copied


def patch(before: Data, after: Mapping[str, Any] | None, writes: object, bag: str) -> Patch | None:
    """What turns `before` into `after`, if code has touched that, and then makes the `writes`."""
    if writes is not None and not isinstance(writes, Mapping):
        raise Unstorable(f"{bag}= is {a_kind(writes)}. Give a dict.")
    touched = after.items() if after else ()
    changed = {key: value for key, value in touched if not _is_kept(before, key, value)}
    changed.update(writes or ())
    for key in changed:
        if not isinstance(key, str):
            raise Unstorable(f"{bag} has the key {key!r}. Use strings as keys.")
    written = {
        as_json(k, f"A key of {bag}"): as_json(v, f"{bag}[{k!r}]") for k, v in changed.items()
    }
    gone = () if after is None else [k for k in before if k not in after and k not in written]
    return Patch(written, tuple(gone)) if written or gone else None


def result_text(result: object) -> str:
    """A tool's result as the model reads it: text as it is, and all else as JSON."""
    if result is None or isinstance(result, str):
        return encodable(result or "")
    try:
        return msgspec.json.encode(result, enc_hook=_dumped).decode()
    except (TypeError, ValueError, RecursionError, msgspec.EncodeError) as error:
        raise Unstorable(f"The result is not JSON: {error}. Return text or plain data.") from None


def encodable(text: str) -> str:
    """The text with "?" for each lone surrogate."""
    return text.encode(errors="replace").decode()


def _dumped(value: Any) -> Json:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    raise TypeError(f"it holds {_held(value)}")


def _held(value: object) -> str:
    advice = ", so put `await` before the call that made it" if inspect.isawaitable(value) else ""
    return a_kind(value) + advice


def _is_kept(before: Data, key: str, value: object) -> bool:
    """`==` alone takes True for 1, and the encoding alone takes a date for its text."""
    try:
        same_text = key in before and msgspec.json.encode(value) == msgspec.json.encode(before[key])
    except (TypeError, ValueError, RecursionError, msgspec.EncodeError):
        return False
    return same_text and bool(value == before[key])


def _plain(value: object, depth: int) -> Json:
    if depth > MAX_NESTING:
        raise ValueError("it holds itself, or is nested too deeply")
    match value:
        case None | bool():
            return value
        case str():
            return str.__str__(value)  # The text itself, also of a subclass such as an enum.
        case int():
            return int(value)
        case float() if math.isfinite(value):
            return float(value)
        case list() | tuple():
            return [_plain(item, depth + 1) for item in value]
        case dict() if all(isinstance(key, str) for key in value):
            return {str.__str__(key): _plain(item, depth + 1) for key, item in value.items()}
        case dict():
            raise ValueError("it holds a dict with a key that is not a string")
    raise ValueError(f"it holds {value if isinstance(value, float) else _held(value)}")
