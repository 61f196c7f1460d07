"""Hypothesis strategies for a tool's arguments, from its JSON Schema."""

from collections.abc import Sequence
from datetime import UTC
from math import ceil, floor

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from turnstep.effects import Data, Json

_MOST_ITEMS = 4
_DEEPEST = 5

_FORMATS: dict[str, SearchStrategy[str]] = {
    "date": st.dates().map(str),
    "time": st.times().map(str),
    "date-time": st.datetimes(timezones=st.just(UTC)).map(lambda moment: moment.isoformat()),
    "duration": st.integers(0, 10**6).map(lambda seconds: f"PT{seconds}S"),
    "uuid": st.uuids().map(str),
    "decimal": st.decimals(-(10**6), 10**6, places=2).map(str),
    "email": st.emails(),
}


def arguments(schema: Data, words: Sequence[str] = ()) -> SearchStrategy[Json]:
    """Values that fit the schema. Free text is often one of the `words`."""
    return _Reader(schema.get("$defs", {}), words).values(schema, 0)


def texts(
    words: Sequence[str], shortest: int = 0, longest: int | None = None
) -> SearchStrategy[str]:
    anything = st.text(min_size=shortest, max_size=longest)
    fitting = [word for word in words if shortest <= len(word) <= (longest or len(word))]
    if not fitting:
        return anything
    return st.integers(0, 3).flatmap(lambda n: anything if n == 3 else st.sampled_from(fitting))


class _Reader:
    def __init__(self, definitions: Data, words: Sequence[str]) -> None:
        self._definitions = definitions
        self._words = words

    def values(self, schema: Json, depth: int) -> SearchStrategy[Json]:
        if not isinstance(schema, dict):
            schema = {}
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            too_deep = depth >= _DEEPEST
            return st.nothing() if too_deep else self.values(self._definitions[name], depth + 1)
        if "const" in schema:
            return st.just(schema["const"])
        if "enum" in schema:
            return st.sampled_from(schema["enum"])
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return st.one_of([self.values(option, depth) for option in options])
        kinds = schema.get("type", ["string", "integer", "boolean", "null"])
        kinds = kinds if isinstance(kinds, list) else [kinds]
        return st.one_of([self._of_kind(kind, schema, depth) for kind in kinds])

    def _of_kind(self, kind: str, schema: Data, depth: int) -> SearchStrategy[Json]:
        match kind:
            case "object":
                return self._objects(schema, depth + 1)
            case "array":
                return self._arrays(schema, depth + 1)
            case "string":
                return self._strings(schema)
            case "integer":
                return _integers(schema)
            case "number":
                return _numbers(schema)
            case "boolean":
                return st.booleans()
        return st.none()

    def _objects(self, schema: Data, depth: int) -> SearchStrategy[Json]:
        if "properties" not in schema:
            values = self.values(schema.get("additionalProperties"), depth)
            return st.dictionaries(texts(self._words), values, max_size=_MOST_ITEMS)
        fields = {name: self.values(part, depth) for name, part in schema["properties"].items()}
        required = {name: fields.pop(name) for name in schema.get("required", ())}
        return st.fixed_dictionaries(required, optional=fields)

    def _arrays(self, schema: Data, depth: int) -> SearchStrategy[Json]:
        if "prefixItems" in schema:
            return st.tuples(*[self.values(each, depth) for each in schema["prefixItems"]]).map(
                list
            )
        items, fewest = self.values(schema.get("items"), depth), schema.get("minItems", 0)
        most = min(schema.get("maxItems", fewest + _MOST_ITEMS), fewest + _MOST_ITEMS)
        if items.is_empty:
            return st.nothing() if fewest else st.just([])
        unique_by = repr if schema.get("uniqueItems") else None
        return st.lists(items, min_size=fewest, max_size=most, unique_by=unique_by)

    def _strings(self, schema: Data) -> SearchStrategy[str]:
        if schema.get("format") in _FORMATS:
            return _FORMATS[schema["format"]]
        if "pattern" in schema:
            return st.from_regex(schema["pattern"], alphabet=st.characters(codec="utf-8"))
        return texts(self._words, schema.get("minLength", 0), schema.get("maxLength"))


def _integers(schema: Data) -> SearchStrategy[int]:
    low, high = schema.get("minimum"), schema.get("maximum")
    if "exclusiveMinimum" in schema:
        low = floor(schema["exclusiveMinimum"]) + 1
    if "exclusiveMaximum" in schema:
        high = ceil(schema["exclusiveMaximum"]) - 1
    unit = int(schema.get("multipleOf", 1)) or 1
    first = None if low is None else -(-ceil(low) // unit)
    last = None if high is None else floor(high) // unit
    return st.integers(first, last).map(lambda count: count * unit)


def _numbers(schema: Data) -> SearchStrategy[float]:
    return st.floats(
        schema.get("exclusiveMinimum", schema.get("minimum")),
        schema.get("exclusiveMaximum", schema.get("maximum")),
        exclude_min="exclusiveMinimum" in schema,
        exclude_max="exclusiveMaximum" in schema,
        allow_nan=False,
        allow_infinity=False,
    )
