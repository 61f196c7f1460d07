"""Values that fit a JSON Schema, so that a finding shows data that could be real.

A `Domain` proposes values, and keeps those that the schema's validator accepts. It may miss some
that fit, so no proof leans on what it proposes.

    >>> fifties = Domain({"type": "integer", "minimum": 1000, "multipleOf": 50})
    >>> fifties.examples
    [1000, 1050, 1100]
    >>> fifties.like([2020, "gold"])
    [2050, 2000]
"""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cached_property, partial
from itertools import islice
from math import ceil, floor

from turnstep.effects import Data, Json
from turnstep.kernel.spec.conditions import as_decimal
from turnstep.specs.checker.model.texts import FORMATS, has_format, texts

_DEEPEST = 6
_FEW = 3


class Domain:
    """The values of one schema. `root` is the schema whose `$defs` it may refer to."""

    def __init__(self, schema: Json, root: Data | None = None, depth: int = 0) -> None:
        self._schema, self._root, self._depth = schema, root or {}, depth
        self._verdicts: dict[str, bool] = {}

    def admits(self, value: Json) -> bool:
        if (text := repr(value)) not in self._verdicts:
            self._verdicts[text] = fits(value, self._schema, self._root)
        return self._verdicts[text]

    @cached_property
    def examples(self) -> list[Json]:
        """A few of each of its types, the plainest first. It is empty if none could be made."""
        made = (islice(self._admitted(self._plain(each)), _most(each)) for each in self.branches)
        return distinct(value for each in made for value in each)

    def like(self, values: Iterable[Json]) -> list[Json]:
        """Those of these values that it admits, and for the others the nearest that it has."""
        near = (x for value in values for each in self.branches for x in self._near(value, each))
        return distinct(self._admitted(near))

    @cached_property
    def branches(self) -> list[Data]:
        """The alternatives of the schema, each with no reference and at most one type."""
        return list(_branches(self._schema, self._root, self._depth))

    def _admitted(self, values: Iterable[Json]) -> Iterator[Json]:
        return filter(self.admits, values)

    def _inner(self, schema: Json) -> "Domain":
        is_schema = isinstance(schema, dict | bool)  # In older drafts, `items` may be a list.
        return Domain(schema if is_schema else {}, self._root, self._depth + 1)

    def _plain(self, branch: Data) -> Iterator[Json]:
        yield from [branch["const"]] if "const" in branch else branch.get("enum", ())
        yield from branch.get("examples", ())
        match branch.get("type", "string"):
            case "string":
                yield from texts(branch)
            case "integer" | "number":
                yield from _numbers(branch)
            case "boolean":
                yield from (True, False)
            case "array":
                yield from self._arrays(branch)
            case "object":
                yield from self._objects(branch)
            case "null":
                yield None

    def _arrays(self, branch: Data) -> Iterator[Json]:
        leading = [self._inner(each).examples for each in branch.get("prefixItems", ())]
        items = self._inner(branch.get("items", {})).examples
        length = max(branch.get("minItems", 1), len(leading), 1)
        columns = [*leading, *[items] * (length - len(leading))]
        for turn in range(_FEW) if all(columns) else ():
            yield [each[(turn + at) % len(each)] for at, each in enumerate(columns)]
        yield []

    def _objects(self, branch: Data) -> Iterator[Json]:
        fields, others = branch.get("properties", {}), branch.get("additionalProperties", {})
        names = branch.get("required") or ["A1"] * branch.get("minProperties", 0)
        # The shortest first, or a type that holds itself would be nested as deep as it can.
        columns = {
            name: sorted(self._inner(fields.get(name, others)).examples, key=lambda x: len(repr(x)))
            for name in names
        }
        for turn in range(_FEW) if all(columns.values()) else ():
            yield {name: each[turn % len(each)] for name, each in columns.items()}

    def _near(self, value: Json, branch: Data) -> Iterator[Json]:
        kind, number = branch.get("type"), as_decimal(value)
        if kind in ("integer", "number") and number is not None:
            yield from _rounded(number, branch)
        elif branch.get("format") == "decimal" and number is not None:
            yield str(number)
        elif kind == "array" and isinstance(value, list):
            items = self._inner(branch.get("items", {}))
            yield [x for item in value for x in items.like([item])[:1]]
        elif kind == "object" and isinstance(value, list):  # `In` reads a dict as its keys.
            for entry in self._inner(branch.get("additionalProperties", {})).examples[:1]:
                yield {item: entry for item in value if isinstance(item, str)}
        else:
            yield value


def fits(value: Json, schema: Json, root: Data) -> bool:
    """It is False too if that cannot be told, as with a pattern that Python cannot read."""
    if schema == {}:
        return True
    # They are slow to import, and many checks do not need them.
    from jsonschema import Draft202012Validator, FormatChecker, validators
    from referencing import Registry

    formats = FormatChecker(())
    formats.checkers = {name: (partial(has_format, name=name), ()) for name in FORMATS}
    dialect = validators.validator_for(root, Draft202012Validator)
    validator = dialect(root, registry=Registry(), format_checker=formats).evolve(schema=schema)
    encoding = schema.get("contentEncoding", "") if isinstance(schema, dict) else ""
    try:
        return bool(validator.is_valid(value)) and has_format(value, encoding)
    except re.error:
        return False


def distinct(values: Iterable[Json]) -> list[Json]:
    """Without repeats. To `==`, 1 would be a repeat of True."""
    return list({repr(value): value for value in values}.values())


def _most(branch: Data) -> int:
    """How many examples to keep: a few, or else all that the schema lists."""
    return len(branch.get("enum", ())) or _FEW


def _branches(schema: Json, root: Data, depth: int) -> Iterator[Data]:
    if depth > _DEEPEST or schema is False:
        return
    rest = dict(schema) if isinstance(schema, dict) else {}
    if reference := rest.pop("$ref", None):
        named = root.get("$defs") or root.get("definitions", {})
        options = [named.get(reference.rpartition("/")[2])]
    elif parts := rest.pop("allOf", None):
        options = [{k: v for part in parts if isinstance(part, dict) for k, v in part.items()}]
    elif isinstance(rest.get("type"), list):
        options = [{"type": kind} for kind in rest.pop("type")]
    elif not (options := rest.pop("anyOf", None) or rest.pop("oneOf", [])):
        yield rest
    for option in options:
        yield from _branches(rest | option if isinstance(option, dict) else rest, root, depth + 1)


def _numbers(branch: Data) -> list[Json]:
    """From 1 upwards, or else from whichever bound is in the way, or else between the two."""
    low = as_decimal(branch.get("minimum", branch.get("exclusiveMinimum")))
    high = as_decimal(branch.get("maximum", branch.get("exclusiveMaximum")))
    step = as_decimal(branch.get("multipleOf")) or Decimal(1)
    marks = [max(low or step, step) + step * n for n in range(_FEW + 1)]
    if high is not None:
        marks += [high - step * n for n in range(_FEW + 1)]
    if high is not None and low is not None:
        marks += [low + (high - low) / parts for parts in (2, 4, 8)]
    return distinct(number for mark in marks for number in _rounded(mark, branch))


def _rounded(number: Decimal, branch: Data) -> list[Json]:
    """The number, or else its neighbours among the whole numbers or the multiples."""
    step = as_decimal(branch.get("multipleOf", 1 if branch["type"] == "integer" else None))
    near = [step * way(number / step) for way in (ceil, floor)] if step else [number]
    return [int(each) if each == int(each) else float(each) for each in near]
