import datetime
import enum
import functools
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
import pydantic
import pytest

from tests.authoring.host import Host, call
from turnstep import Flow, FlowError, Phase, ToolContext, tool


class Bed(enum.Enum):
    SINGLE = "single"
    DOUBLE = "double"


@dataclass
class Guest:
    title: str
    age: int = 30


class Stay(msgspec.Struct):
    first: datetime.date
    nights: Annotated[int, msgspec.Meta(ge=1)]


class Card(pydantic.BaseModel):
    last4: str = pydantic.Field(pattern=r"^\d{4}$")


@dataclass
class Wallet:
    cards: list[Card]


@dataclass
class Tree:
    children: "list[Tree]"


def flow_with(function):
    return Flow("f", [Phase("only", tools=[function])])


def schema_of(function):
    return flow_with(function).spec.phases[0].tools[0].schema


async def result_of(function, **arguments):
    host = await Host(flow_with(function)).start()
    await host.send("go", call(schema_of(function).name, **arguments))
    return host.requests[-1].messages[-1].results[0]


def book(ctx, guest: Guest, stay: Stay, card: Card, bed: Bed = Bed.SINGLE):
    """Book a room."""
    return [type(each).__name__ for each in (ctx, guest, stay, stay.first, card, bed)]


GOOD = {
    "guest": {"title": "Dr"},
    "stay": {"first": "2027-03-05", "nights": "2"},
    "card": {"last4": "1234"},
}


def test_the_schema_comes_from_the_signature():
    schema = schema_of(book)
    assert (schema.name, schema.description) == ("book", "Book a room.")
    assert schema.parameters["required"] == ["guest", "stay", "card"]
    properties = schema.parameters["properties"]
    assert properties["bed"] == {
        "enum": ["double", "single"],
        "type": "string",
        "default": "single",
    }
    assert properties["guest"]["properties"]["title"] == {"type": "string"}
    assert properties["stay"]["properties"]["first"] == {"type": "string", "format": "date"}
    assert properties["card"]["properties"]["last4"]["pattern"] == r"^\d{4}$"
    assert "$ref" not in str(schema.parameters)


async def test_arguments_arrive_as_their_types():
    result = await result_of(book, **GOOD, bed=None)
    assert result.content == '["ToolContext","Guest","Stay","date","Card","Bed"]'


async def test_every_wrong_argument_is_named_with_its_fix():
    wrong = {"stay": {"first": "2027-03-05", "nights": 0}, "card": {"last4": "x"}, "bed": "bunk"}
    result = await result_of(book, **wrong, guest={}, pets=2)
    assert result.is_error
    for words in ("field `title`", ">= 1", "$.nights", "$.last4", "'double'", "pets: no such"):
        assert words in result.content


async def test_a_wrong_date_is_shown_the_form():
    def pick(day: datetime.date | None): ...

    assert "YYYY-MM-DD" in (await result_of(pick, day="Friday")).content


async def test_models_inside_other_types_and_types_that_hold_themselves():
    def deep(wallet: Wallet, tree: Tree, count: Annotated[int, pydantic.Field(gt=0)] = 1):
        return [wallet.cards[0], tree.children[0]]

    parameters = schema_of(deep).parameters
    assert parameters["$defs"]["Tree"]["properties"]["children"]["items"] == {
        "$ref": "#/$defs/Tree"
    }
    given = {"wallet": {"cards": [{"last4": "1234"}]}, "tree": {"children": [{"children": []}]}}
    assert (await result_of(deep, **given)).content == '[{"last4":"1234"},{"children":[]}]'
    assert (await result_of(deep, **given, count=0)).is_error


@pytest.mark.parametrize(
    "entries",
    [
        "Args:\n    city (str): Where: any\n        town.\n    n: How many.",
        ":param str city: Where: any\n    town.\n:param n: How many.",
        "Parameters\n----------\ncity : str\n    Where: any\n    town.\nn\n    How many.",
    ],
)
def test_docstring_styles(entries):
    def find(city: str, n: int): ...

    find.__doc__ = f"Find hotels.\n\n{entries}\n\nPrices are per night."
    schema = schema_of(find)
    assert schema.description == "Find hotels.\n\nPrices are per night."
    meanings = [each["description"] for each in schema.parameters["properties"].values()]
    assert meanings == ["Where: any town.", "How many."]


def test_options_and_annotations_beat_the_function_and_it_stays_callable():
    @tool(name="rate", description="Rate it.", sets={"b", "a"}, timeout=2)
    def score(here: "ToolContext", mark: Annotated[Literal[1, 2], "Stars."], day=datetime.date.min):
        return mark

    spec = flow_with(score).spec.phases[0].tools[0]
    assert (spec.name, spec.schema.description, spec.sets) == ("rate", "Rate it.", ("a", "b"))
    properties = spec.schema.parameters["properties"]
    assert properties == {"mark": {"enum": [1, 2], "description": "Stars."}, "day": {}}
    assert score(None, 2) == 2


async def test_methods_and_partials_are_tools():
    class Shop:
        @tool(once=True)
        def price(self, item: str, /):
            return f"{type(self).__name__} {item}"

    def look_up(item: str, secret: str):
        return item + secret

    assert (await result_of(Shop().price, item="tea")).content == "Shop tea"
    assert flow_with(Shop().price).spec.phases[0].tools[0].once
    fixed = functools.partial(look_up, secret="!")
    assert (await result_of(fixed, item="tea")).content == "tea!"
    assert (await result_of(fixed, item="tea", secret="?")).is_error


def test_parameters_that_no_model_could_fill_are_all_reported():
    def odd(host: Host, later: "Missing", field: int = pydantic.Field(1), *rest): ...  # noqa: F821

    with pytest.raises(FlowError) as caught:
        flow_with(odd)
    expected = ["cannot stand for Host", "'Missing' is not defined", "Annotated", "Name each"]
    assert all(map(str.__contains__, caught.value.faults, expected))
    assert len(caught.value.faults) == 4


def test_misuse_of_the_decorator():
    with pytest.raises(FlowError, match=r"no option 'goto'.*goes_to"):
        tool(goto=["a"])
    with pytest.raises(FlowError, match="name="):
        tool("search")


def test_a_time_says_what_form_it_takes():
    def remind(at: datetime.datetime, daily: datetime.time | None = None):
        """Set a reminder."""

    [spec] = Flow("f", [Phase("a", tools=[remind])]).spec.phases[0].tools
    at, daily = spec.schema.parameters["properties"].values()
    assert (at["format"], daily["anyOf"][0]["format"]) == ("date-time", "time")
