"""Parameters that a JSON Schema describes: `tool(function, schema={...})`, and MCP's tools.

The schema is sent as it is, and jsonschema enforces it. Importing this module imports that library,
which is slow.
"""

import copy
from collections.abc import Iterator, Mapping
from inspect import Parameter
from itertools import islice
from typing import Any

import jsonschema
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from turnstep.adapters.authoring.callbacks import Function
from turnstep.adapters.authoring.data import Unstorable, as_json
from turnstep.adapters.authoring.tools.callables import VARIADIC, docstring_of
from turnstep.adapters.authoring.tools.coercion import coerce, decimals_of
from turnstep.adapters.authoring.tools.signatures import BadArguments, Signature
from turnstep.effects import Data, Json

# jsonschema checks other formats only if further packages happen to be installed.
_FORMATS = jsonschema.FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])
_MOST_MISTAKES = 10
_LONGEST_MISTAKE = 300


class SchemaSignature(Signature):
    """The function gets the arguments as keywords, as JSON's own types."""

    def __init__(self, function: Function, schema: Mapping[str, Any]) -> None:
        super().__init__(function)
        self.description = docstring_of(function)
        try:
            self.schema = _usable(schema)
        except ValueError as error:
            self.faults.append(f"has an unusable schema=: {error}")
            self.schema = {"type": "object"}
        # With a registry of its own, jsonschema fetches no URL that a reference names.
        self._validator = _dialect(self.schema)(
            self.schema, registry=Registry(), format_checker=_FORMATS
        )
        self._properties: Data = self.schema.get("properties", {})
        self.names = tuple(self._properties)
        self.decimals = decimals_of(self.schema)
        self._defaults = {
            name: part["default"]
            for name, part in self._properties.items()
            if isinstance(part, dict) and "default" in part
            if self._validator.evolve(schema=part).is_valid(part["default"])
        }
        self._takes_any = any(p.kind is Parameter.VAR_KEYWORD for p in self._parameters)
        self._named = {p.name: p for p in self._parameters if p.kind not in VARIADIC}
        if not self.faults:
            self.faults += self._misfits()

    def check(self, given: Data) -> Data:
        try:
            fitting = given if self._validator.is_valid(given) else coerce(given, self.schema)
            mistakes = _mistakes(self._validator.iter_errors(fitting))
        except ValueError as error:
            fitting, mistakes = given, [str(error)]
        except RecursionError:
            fitting, mistakes = given, ["They are nested too deeply"]
        mistakes += [f"{name[:64]}: no such argument" for name in given if not self._takes(name)]
        if mistakes:
            raise BadArguments.of(mistakes, self._properties)
        # A schema may forbid one argument beside another, even at its default.
        filled = fitting | {k: v for k, v in self._defaults.items() if k not in fitting}
        return copy.deepcopy(filled if self._validator.is_valid(filled) else fitting)

    def check_one(self, name: str, given: Json) -> Json:
        if name not in self._properties:
            raise BadArguments(f"{name[:64]}: no such argument")
        validator = self._validator.evolve(schema=self._properties[name])
        try:
            if not validator.is_valid(given):
                given = coerce({name: given}, self.schema).get(name)
        except ValueError as error:
            raise BadArguments(f"{name}: {error}") from None
        if mistakes := _mistakes(validator.iter_errors(given)):
            raise BadArguments(f"{name}: {'. '.join(mistakes)}")
        return copy.deepcopy(given)

    def values(self, given: Data) -> dict[str, Any]:
        return self.check(given)

    def value_of(self, name: str, given: Json) -> Any:
        return self.check_one(name, given)

    def defaults(self) -> dict[str, Any]:
        own = {name: p.default for name, p in self._named.items() if p.default is not p.empty}
        return own | copy.deepcopy(self._defaults)

    def _takes(self, name: str) -> bool:
        is_ours = name in self._contexts or (name == "self" and self.is_method)
        return not is_ours and (self._takes_any or name in self._named)

    def _misfits(self) -> Iterator[str]:
        """Where the function could not be called with what the schema admits."""
        for name in self._properties:
            if not self._takes(name):
                yield f"cannot take {name!r}, which its schema has. Add that parameter, or **."
        always = {*self.schema.get("required", ()), *self._defaults, *self._contexts}
        for name, parameter in self._named.items():
            if parameter.default is Parameter.empty and name not in always:
                yield f"needs {name!r}, which its schema does not require. Give it a default."


def _usable(written: object) -> Data:
    """A private copy of the schema. Raises `ValueError` if no call could be checked by it."""
    if not isinstance(written, Mapping) or written.get("type") != "object":
        raise ValueError('Give a dict with "type": "object".')
    try:
        schema: Data = as_json(dict(written), "It")
        _dialect(schema).check_schema(schema)
        resource = Resource.from_contents(schema, default_specification=DRAFT202012)
        _resolve_all(resource, Registry().resolver_with_root(resource))
    except Unstorable as error:
        raise ValueError(error.reason) from None
    except jsonschema.SchemaError as error:
        raise ValueError(f"{error.message}, at {error.json_path}.") from None
    except Unresolvable as error:
        raise ValueError(f'It refers to {error.ref!r}. Put that under its "$defs".') from None
    return schema


def _dialect(schema: Data) -> Any:
    return jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)


def _resolve_all(resource: Resource[Any], resolver: Any) -> None:
    if isinstance(resource.contents, dict) and "$ref" in resource.contents:
        resolver.lookup(resource.contents["$ref"])
    for part in resource.subresources():
        _resolve_all(part, resolver.in_subresource(part))


def _mistakes(errors: Iterator[jsonschema.ValidationError]) -> list[str]:
    found = []
    for error in islice(errors, _MOST_MISTAKES):
        cause = jsonschema.exceptions.best_match([error])
        words = cause.message
        if len(words) > _LONGEST_MISTAKE:  # It starts with the value, and ends with the reason.
            words = f"{words[: _LONGEST_MISTAKE // 2]} ... {words[-_LONGEST_MISTAKE // 2 :]}"
        found.append(f"{words} - at `{cause.json_path}`" if cause.absolute_path else words)
    return found
