"""Converting what a model sent into what a schema asks for, wherever the meaning is plain.

| the schema asks for | the model sent | it becomes |
| --- | --- | --- |
| anything but a string | a string that holds its JSON: `"3"`, `'["tea"]'` | `3`, `["tea"]` |
| a string | a whole number: `1001` | `"1001"` |
| a time, or a date with one | no seconds: `"09:00"` | `"09:00:00"` |
| a field that may be left out, but not be null | null | it is left out |

A fraction never becomes a string, since version 1.10 would arrive as "1.1". In a union, a value
is converted only if no member takes its kind of JSON.

This goes by the JSON Schema alone, so it serves every kind of tool. It does not validate: what it
cannot convert stays as it is, for the validator to refuse.
"""

import math
import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation

import msgspec

from turnstep.effects import Data, Json

_JSON_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_NON_FINITE = re.compile(r"nan|inf|e\+?\d{2}|\d{100}", re.IGNORECASE)
_NO_SECONDS = re.compile(r"\A((?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d)(?=\Z|[Z+-])")


def coerce(value: Json, schema: Data) -> Json:
    """The value, converted at any depth. Raises `ValueError` for "NaN" or "inf" as a number."""
    try:
        return _coerce(value, [schema], schema)
    except RecursionError:
        raise ValueError("It is nested too deeply") from None


def may_be_non_finite(value: Json) -> bool:
    """False if `coerce` is sure not to raise. It is many times quicker to ask."""
    return bool(_NON_FINITE.search(msgspec.json.encode(value).decode().replace("_", "")))


def decimals_of(schema: Data) -> tuple[str, ...]:
    """The properties whose text stands for a decimal number."""
    properties = schema.get("properties") or {}
    return tuple([name for name, part in properties.items() if _is_decimal(part)])


def _is_decimal(schema: Json) -> bool:
    if not isinstance(schema, dict):
        return False
    inner = [schema.get("items"), *schema.get("anyOf", ())]
    return schema.get("format") == "decimal" or any(map(_is_decimal, inner))


def _coerce(value: Json, nodes: list[Json], root: Data) -> Json:
    """`nodes` are the parts of the schema of which the value must fit one."""
    options = [option for node in nodes for option in _options(node, root)]
    if isinstance(value, str):
        _refuse_non_finite(value, options)
    if not any(_takes(option, value) for option in options):
        value = _converted(value, options)
    options = [option for option in options if _takes(option, value)]
    if not options:
        return value
    if isinstance(value, list):
        return [
            _coerce(item, [schema_at(option, at) for option in options], root)
            for at, item in enumerate(value)
        ]
    if isinstance(value, dict):
        return _fields(value, [o for o in options if _fits_tags(value, o)] or options, root)
    if isinstance(value, str) and all(o.get("format") in ("time", "date-time") for o in options):
        return _NO_SECONDS.sub(r"\1:00", value)
    return value


def _fields(value: Data, options: list[Data], root: Data) -> Data:
    fields = {}
    for key, item in value.items():
        named = [option for option in options if key in option.get("properties", ())]
        nodes = [schema_at(option, key) for option in named or options]
        if item is None and named and not any(key in o.get("required", ()) for o in named):
            inner = [option for node in nodes for option in _options(node, root)]
            if not any(_takes(option, None) for option in inner):
                continue
        fields[key] = _coerce(item, nodes, root)
    return fields


def _converted(value: Json, options: list[Data]) -> Json:
    try:
        other = msgspec.json.decode(value) if isinstance(value, str) else value
    except (ValueError, msgspec.DecodeError):
        return value
    if type(value) is int:
        other = str(value)
    return other if any(_takes(option, other) for option in options) else value


def _refuse_non_finite(text: str, options: list[Data]) -> None:
    """Python reads these as numbers, and NaN then passes a check such as `if amount > limit`."""
    is_text = any(_takes(o, text) and o.get("format") != "decimal" for o in options)
    try:
        is_finite = is_text or (Decimal(text).is_finite() and math.isfinite(Decimal(text)))
    except InvalidOperation:
        return
    if options and not is_finite:
        raise ValueError(f"{text[:32]!r} is not a finite number")


def _options(node: Json, root: Data) -> Iterator[Data]:
    """The members of a union, with references followed. `{}` stands for anything."""
    if not isinstance(node, dict):
        yield from () if node is False else ({},)
    elif "type" in node:
        yield node
    elif "$ref" in node:
        yield from _options(_referred(node["$ref"], root), root)
    elif members := node.get("anyOf") or node.get("oneOf") or node.get("allOf"):
        for member in members:
            yield from _options(member, root)
    else:
        yield node


def _referred(ref: str, root: Data) -> Json:
    node: Json = root if ref == "#" or ref.startswith("#/") else None
    for key in ref.split("/")[1:]:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def _takes(option: Data, value: Json) -> bool:
    """Whether the option is for this kind of JSON, whatever else it demands."""
    kinds = option.get("type") or [_JSON_TYPES[type(choice)] for choice in _choices(option)]
    kinds, kind = [kinds] if isinstance(kinds, str) else kinds, _JSON_TYPES[type(value)]
    return not kinds or kind in kinds or (kind == "integer" and "number" in kinds)


def _choices(node: Json) -> list[Json]:
    if not isinstance(node, dict):
        return []
    return [node["const"]] if "const" in node else list(node.get("enum", ()))


def _fits_tags(value: Data, option: Data) -> bool:
    tags = {key: _choices(part) for key, part in option.get("properties", {}).items()}
    return all(value[key] in tag for key, tag in tags.items() if tag and key in value)


def schema_at(node: Data, key: str | int) -> Json:
    """The schema of an object's field or an array's item, or None if it has none."""
    if isinstance(key, str):
        return node.get("properties", {}).get(key, node.get("additionalProperties"))
    first = node.get("prefixItems", ())
    return first[key] if key < len(first) else node.get("items")
