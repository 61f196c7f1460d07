"""The values that are worth giving a tool's parameter, of those that the runtime would accept."""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cached_property

from turnstep.effects import Data, Json
from turnstep.kernel import ToolSpec
from turnstep.kernel.prompt.blocks import placeholders
from turnstep.kernel.spec.conditions import Comparison
from turnstep.specs.checker.model.examples import Domain, distinct
from turnstep.specs.checker.model.values import candidates, class_of
from turnstep.specs.judge import with_decimals

_MOST_OF_A_CLASS = 3
"""More than one, since `once_per` may need a value that has not been used."""


class Parameter:
    """`tests` are those that compare it with a constant. `schema` is as the tool declares it."""

    def __init__(self, tool: ToolSpec, name: str, tests: Sequence[Comparison]) -> None:
        root = tool.schema.parameters
        declared = root.get("properties", {}).get(name)
        self.name, self.tests, self._tool = name, tests, with_decimals(tool)
        self.schema: Data = declared if isinstance(declared, dict) else {}
        self.is_asked = isinstance(tool.confirm, str) and name in placeholders(tool.confirm)
        self.is_needed = self.is_asked or name in root.get("required", ())
        # A tool with no policy does not list its decimals.
        may_be_decimal = name in tool.decimals or not tool.has_policy
        self.domain = Domain(_as_number(self.schema) if may_be_decimal else self.schema, root)

    @cached_property
    def choices(self) -> list[Json]:
        """A few of each class that its tests can tell apart, the plainest first."""
        default = [self.schema["default"]] if "default" in self.schema else []
        others = self.domain.like(candidates(self.tests)) if self.tests else []
        # An empty list is in every list, which makes it a puzzling example.
        values = sorted(distinct([*default, *self.domain.examples, *others]), key=lambda x: x == [])
        seen: Counter[Hashable] = Counter()
        choices = []
        for value in (each for each in values if each is not None or not self.is_asked):
            seen[kind := self.class_of(value)] += 1
            choices += [value] if seen[kind] <= _MOST_OF_A_CLASS else []
        return choices

    def class_of(self, value: Json) -> Hashable:
        return class_of(self.tests, self._tool.typed({self.name: value})[self.name])


def _as_number(schema: Data) -> Data:
    """Pydantic describes a `Decimal` as a number or any text, though it refuses most texts."""
    options = [each for each in schema.get("anyOf", ()) if isinstance(each, dict)]
    if not any(each.get("type") == "number" for each in options):
        return schema
    return schema | {"anyOf": [each for each in options if each.get("type") != "string"]}
