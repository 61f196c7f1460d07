"""A support agent whose instructions change as the conversation moves on.

    turnstep chat support

It has no tools, so the smallest model can run it: plain code reads each message and picks the
phase. A phase's method runs when the phase is entered, and again on every turn in it.
"""

import re

from turnstep import ConversationFlow, Identity, Memory, Section, TurnContext, phase

HELLO = re.compile(r"\W*(hi|hello|hey|good \w+|my name|i am|i'm)\b(\W+\w+){0,4}\W*$", re.I)
SOLVED = re.compile(r"\b(works|worked|working|fixed|solved|sorted|did it|thanks|thank you)\b", re.I)
UNSOLVED = re.compile(r"\b(no|not|nothing|still|but)\b|n['\u2019]t\b", re.I)
DONE = re.compile(r"\W*(no|nope|nothing|that['\u2019]?s all|that is all)\b(\W+\w+){0,4}\W*$", re.I)
BYE = re.compile(r"\b(bye|goodbye)\W*$", re.I)


def new_message(ctx: TurnContext) -> str:
    """What the customer has just said, or nothing if that is what led to this phase."""
    return "" if ctx.turn == ctx.local["entered"] else ctx.history[-1]["content"]


def note_entry(ctx: TurnContext) -> None:
    ctx.local["entered"] = ctx.turn


class Support(ConversationFlow):
    name = "support"
    base_blocks = [
        Identity("a friendly support agent for Shoebox, an app that backs up photos"),
        Section("style", "Answer in one or two short sentences."),
    ]
    memories = [Memory(window=40, shrink_to=20)]

    @phase(
        "welcome",
        "Greet the customer, and ask what you can help with.",
        initial=True,
        on_enter=note_entry,
        goes_to=["diagnose", "goodbye"],
        sets=["entered"],
    )
    def welcome(self, ctx: TurnContext) -> None:
        said = new_message(ctx)
        if BYE.search(said):
            ctx.transition("goodbye")
        elif said and not HELLO.match(said):
            ctx.transition("diagnose")

    @phase(
        "diagnose",
        "Say that you are sorry, and ask one question about the problem. Give no advice yet.",
        on_enter=note_entry,
        goes_to=["fix", "goodbye"],
        sets=["entered"],
    )
    def diagnose(self, ctx: TurnContext) -> None:
        if said := new_message(ctx):
            ctx.transition("goodbye" if BYE.search(said) else "fix")

    @phase(
        "fix",
        "Suggest one fix, such as to update the app, to free some storage or to sign in again.",
        on_enter=note_entry,
        on_exit=lambda ctx: ctx.deactivate("try_again"),
        goes_to=["wrap_up", "goodbye"],
        sets=["entered"],
    )
    def fix(self, ctx: TurnContext) -> None:
        said = new_message(ctx)
        if BYE.search(said):
            ctx.transition("goodbye")
        elif UNSOLVED.search(said):
            ctx.activate(Section("try_again", "The last fix did not help. Suggest another."))
        elif SOLVED.search(said):
            ctx.transition("wrap_up")

    @phase(
        "wrap_up",
        "The problem is solved. Say that you are glad, and ask if there is anything else.",
        on_enter=note_entry,
        goes_to=["diagnose", "goodbye"],
        sets=["entered"],
    )
    def wrap_up(self, ctx: TurnContext) -> None:
        if said := new_message(ctx):
            ctx.transition("goodbye" if DONE.match(said) or BYE.search(said) else "diagnose")

    @phase("goodbye", "Thank the customer, and say goodbye.", final=True)
    def goodbye(self) -> None:
        """The conversation ends with this phase's reply."""
