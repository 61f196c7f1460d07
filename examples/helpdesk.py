"""A broadband provider's help desk: three flows that hand one conversation to each other.

    turnstep chat helpdesk

Reception finds the account (try A-100 or A-200), and billing and repairs work on it. The history
and the data go along with each handoff. Either specialist can break off to change the customer's
phone number, and then goes back to where it was.
"""

from dataclasses import dataclass

from turnstep import (
    Edge,
    Equals,
    Flow,
    Has,
    Identity,
    Outcome,
    Phase,
    Section,
    StateBlock,
    Team,
    ToolContext,
    back,
    stay,
    tool,
)
from turnstep.specs import at_most_once, only_after


@dataclass(frozen=True)
class Account:
    invoice: dict[str, int]
    line: str


ACCOUNTS = {
    "A-100": Account({"fibre": 35, "late fee": 10}, line="healthy"),
    "A-200": Account({"fibre": 35, "television": 15}, line="broken"),
}


@tool(when=~Has("account"), sets=["account"], idempotent=True)
def find_account(number: str) -> Outcome:
    """Look up the customer's account by its number, such as A-123."""
    number = number.strip().upper()
    if number not in ACCOUNTS:
        return stay("There is no such account. Ask the customer to check the number.")
    return stay("The account is found.", state={"account": number})


@tool(when=Has("account"), sets=[], idempotent=True)
def read_invoice(ctx: ToolContext) -> dict[str, int]:
    """Read the lines of the latest invoice, in euros."""
    return ACCOUNTS[ctx.state["account"]].invoice


@tool(when=Has("account"), sets=["line"], idempotent=True)
def check_line(ctx: ToolContext) -> Outcome:
    """Test the customer's broadband line."""
    line = ACCOUNTS[ctx.state["account"]].line
    return stay(f"The line is {line}.", state={"line": line})


@tool(when=Equals("line", "broken"), once=True, sets=["visit"])
def book_engineer(day: str) -> Outcome:
    """Send an engineer to mend the line, on the day that the customer has chosen."""
    return stay(f"An engineer will come on {day}.", state={"visit": day})


@tool(when=Has("account"), sets=["phone"], idempotent=True)
def save_phone(number: str) -> Outcome:
    """Save the customer's new phone number."""
    return back("The number is saved.", state={"phone": number})


SHARED = [
    Section("style", "Answer in one or two short sentences."),
    StateBlock(["account", "phone"]),
]

CONTACT = Phase(
    "contact",
    "Ask for the new phone number, unless you have it, and call save_phone.",
    tools=[save_phone],
    anywhere=True,
    description="The customer wants to change their phone number.",
)
GOODBYE = Phase("goodbye", say="Thank you for calling Larkspur Broadband. Goodbye!", final=True)


def finishing(source: str) -> Edge:
    words = "The customer needs nothing more."
    return Edge(source, "goodbye", on="finish", description=words, requires_user_turn=True)


reception = Flow(
    "reception",
    description="Finds the customer's account.",
    base_blocks=[Identity("the receptionist at Larkspur Broadband"), *SHARED],
    handoff_to=["billing", "repairs"],
    phases=[
        Phase(
            "identify",
            "If the account is not yet known, ask for its number and call find_account. Then hand "
            "the customer over to whoever can help.",
            tools=[find_account],
        ),
    ],
)

billing = Flow(
    "billing",
    description="Explains invoices and charges.",
    base_blocks=[Identity("the billing specialist at Larkspur Broadband"), *SHARED],
    handoff_to=["reception", "repairs"],
    phases=[
        Phase("explain", "Read the invoice, and explain its charges.", tools=[read_invoice]),
        CONTACT,
        GOODBYE,
    ],
    edges=[finishing("explain")],
)

repairs = Flow(
    "repairs",
    description="Mends slow or broken connections.",
    base_blocks=[Identity("the repairs specialist at Larkspur Broadband"), *SHARED],
    handoff_to=["reception", "billing"],
    phases=[
        Phase(
            "diagnose",
            "Check the line. If it is broken, offer an engineer. If it is healthy, suggest "
            "restarting the router.",
            tools=[check_line, book_engineer],
        ),
        CONTACT,
        GOODBYE,
    ],
    edges=[finishing("diagnose")],
)

team = Team([reception, billing, repairs], name="helpdesk")

RULES = [
    only_after(tool="read_invoice", succeeded="find_account"),
    only_after(tool="save_phone", succeeded="find_account"),
    only_after(tool="book_engineer", succeeded="check_line"),
    at_most_once(tool="book_engineer"),
]
