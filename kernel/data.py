"""Writes to a conversation's data, and the limits on what it may hold."""

from collections.abc import Iterable
from math import isfinite

import msgspec

from turnstep.effects import Changes, Data, Json, Patch
from turnstep.kernel.draft import Draft
from turnstep.kernel.parts import Limits
from turnstep.kernel.prompt import changed


def patched(data: Data, patch: Patch | None) -> Data:
    if patch is None:
        return data
    merged = data | patch.set
    for key in patch.unset:
        merged.pop(key, None)
    return merged


def with_local(locals: dict[str, Data], phase: str, patch: Patch | None) -> dict[str, Data]:
    if patch is None:
        return locals
    return locals | {phase: patched(locals.get(phase, {}), patch)}


def write(
    d: Draft, phase: str, sets: tuple[str, ...] | None, changes: Changes, later: Patch | None = None
) -> str | None:
    """Apply all that some code changed, or none of it and say why.

    `later` is a patch that must be allowed as well, and that the caller applies.
    """
    patches = [patch for patch in (changes.state, changes.local, later) if patch is not None]
    if not patches and not changes.blocks:
        return None
    limits = d.spec.limits
    for patch in patches:
        if fault := _undeclared((*patch.set, *patch.unset), sets) or data_fault(patch.set, limits):
            return fault
    data, locals = patched(d.data, changes.state), with_local(d.locals, phase, changes.local)
    blocks, fills = changed(d.blocks, d.fills, changes.blocks)
    if fault := size_fault((data, locals, blocks, fills, later), limits):
        return fault
    d.data, d.locals, d.blocks, d.fills = data, locals, blocks, fills
    return None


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


def _undeclared(keys: Iterable[str], sets: tuple[str, ...] | None) -> str | None:
    if sets is not None and (extra := [key for key in keys if key not in sets]):
        return f"It wrote {', '.join(map(repr, extra))}, which its sets= does not list. Add that."
    return None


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
