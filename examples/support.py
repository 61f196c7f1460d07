"""A support agent whose instructions change as the conversation moves on.

    turnstep chat support

It has no tools, so the smallest model can run it: plain code reads each message and picks the
phase. A phase's method runs when the phase is entered, and again on every turn in it.
"""

import re

from turnstep import (
    ContextSlot,
    ConversationFlow,
    Edge,
    Equals,
    Identity,
    Memory,
    Section,
    TurnContext,
    phase,
)
from turnstep.specs import comes_before

FIXES = [
    "update Shoebox to the latest version",
    "sign out of Shoebox and sign in again",
    "restart the phone",
    "uninstall Shoebox and install it again",
]

HELLO = re.compile(r"(\W*\b(hi|hello|hey|there|good \w+|my name is \w+))+\W*", re.I)
SOLVED = re.compile(r"\b(works|worked|working|fixed|solved|sorted|did it|thanks|thank you)\b", re.I)
UNSOLVED = re.compile(r"\b(no|not|nothing|still|but)\b|n['\u2019]t\b", re.I)
DONE = re.compile(r"(\W*\b(no|nope|nothing|else|that.?s|that is|all|thanks|thank you))+\W*", re.I)
NAME = re.compile(r"\bmy name is (\w{1,30})", re.I)
BYE = re.compile(r"\b(bye|goodbye)\W*$", re.I)


def new_message(ctx: TurnContext) -> str:
    """What the customer has just said, or nothing if that is what led to this phase."""
    return "" if ctx.turn == ctx.local["entered"] else ctx.history[-1]["content"]


def note_entry(ctx: TurnContext) -> None:
    ctx.local["entered"] = ctx.turn


class Support(ConversationFlow):
    name = "support"
    base_blocks = [
        Identity("a helpful expert on Shoebox, a phone app that backs up photos"),
        Section("style", "Answer the user's last message in one or two short sentences."),
        ContextSlot("user"),
    ]
    memories = [Memory(window=40, shrink_to=20)]
    edges = [Edge("wrap_up", "diagnose", when=Equals("more", True), requires_user_turn=True)]

    @phase(
        "welcome",
        "Say hello, and ask how you can help.",
        initial=True,
        on_enter=note_entry,
        goes_to=["diagnose", "goodbye"],
        sets=["entered"],
    )
    def welcome(self, ctx: TurnContext) -> None:
        said = new_message(ctx)
        if name := NAME.search(said):
            ctx.fill_slot("user", f"The user's name is {name[1]}.")
        if BYE.search(said):
            ctx.transition("goodbye")
        elif said and (ctx.turn > 1 or not HELLO.fullmatch(said)):
            ctx.transition("diagnose")

    @phase(
        "diagnose",
        "Ask the user one question about the problem, to learn when it started.",
        on_enter=note_entry,
        goes_to=["fix", "goodbye"],
        sets=["entered"],
    )
    def diagnose(self, ctx: TurnContext) -> None:
        if said := new_message(ctx):
            ctx.transition("goodbye" if BYE.search(said) else "fix")

    @phase(
        "fix",
        on_enter=note_entry,
        on_exit=lambda ctx: ctx.deactivate("advice"),
        goes_to=["wrap_up", "goodbye"],
        sets=["entered", "tried"],
    )
    def fix(self, ctx: TurnContext) -> None:
        said = new_message(ctx)
        if BYE.search(said):
            ctx.transition("goodbye")
        elif not said or UNSOLVED.search(said):
            tried = ctx.state.get("tried", 0)
            ctx.activate(Section("advice", f"Tell the user to {FIXES[tried % len(FIXES)]}."))
            ctx.state["tried"] = tried + 1
        elif SOLVED.search(said):
            ctx.transition("wrap_up")

    @phase(
        "wrap_up",
        "The problem is solved. Say that you are glad, and ask if there is anything else.",
        on_enter=note_entry,
        goes_to=["goodbye"],
        sets=["entered", "more"],
    )
    def wrap_up(self, ctx: TurnContext) -> None:
        said = new_message(ctx)
        if DONE.fullmatch(said) or BYE.search(said):
            ctx.transition("goodbye")
        ctx.local["more"] = bool(said) and not SOLVED.search(said)

    @phase("goodbye", say="Thank you for using Shoebox. Goodbye!", final=True)
    def goodbye(self) -> None:
        """Its words are fixed, so no model is asked."""


RULES = [comes_before("diagnose", "fix")]
