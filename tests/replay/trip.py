"""A flow without tools, which the smallest local model can hold up its end of."""

import re

from turnstep import Edge, Flow, Has, Identity, Memory, Phase, Section, Summary, Template

CITIES = re.compile(r"Lisbon|Kyoto|Oslo")
DAYS = re.compile(r"(\w+) days")


def said(ctx):
    return ctx.history[-1]["content"] if ctx.history else ""


def hear_city(ctx):
    if found := CITIES.search(said(ctx)):
        ctx.state["city"] = found[0]


def hear_days(ctx):
    if found := DAYS.search(said(ctx)):
        ctx.state["days"] = found[1].lower()


def hear_wishes(ctx):
    if "vegetarian" in said(ctx):
        ctx.state["diet"] = "vegetarian"
        ctx.activate(Section("diet", "The traveller is vegetarian."))
    if "pack" in said(ctx):
        ctx.transition("packing")
    elif "somewhere else" in said(ctx):
        ctx.state.clear()
        ctx.transition("destination")


def hear_thanks(ctx):
    if "Thank" in said(ctx):
        ctx.transition("farewell")


flow = Flow(
    "trip",
    base_blocks=[
        Identity("a friendly travel guide"),
        Section("style", "Answer in one short sentence."),
    ],
    memories=[Memory(window=8, summary=Summary(after=8, keep=4, timeout=300))],
    phases=[
        Phase("destination", "Ask which city they want to visit.", handler=hear_city),
        Phase("length", Template("Ask how many days they have in {city}."), handler=hear_days),
        Phase(
            "ideas",
            Template("Suggest one thing for their {days} days in {city}."),
            handler=hear_wishes,
            goes_to=["packing", "destination"],
        ),
        Phase(
            "packing",
            Template("Name one thing to pack for {city}."),
            handler=hear_thanks,
            goes_to=["farewell"],
        ),
        Phase("farewell", say="Have a good trip!", final=True),
    ],
    edges=[
        Edge("destination", "length", when=Has("city")),
        Edge("length", "ideas", when=Has("days")),
    ],
)
