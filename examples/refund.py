"""A refund desk with a fault in it, for `turnstep check` to find.

    turnstep check refund

The main road is safe: the customer gives an order number, proves who they are, and is refunded.
The complaints desk came later, and it can offer a refund too. To mend the flow, give
`issue_refund` the option `when=Has("verified")`.
"""

from turnstep import Edge, Flow, Identity, Outcome, Phase, ToolContext, go, stay, tool
from turnstep.specs import at_most_once, only_after

POSTCODES = {"1001": "N1 9GU", "1002": "EH1 1YZ"}


@tool(goes_to=["verify"], sets=["order"], idempotent=True)
def find_order(number: str) -> Outcome:
    """Look up an order by its number, such as 1001."""
    if number not in POSTCODES:
        return stay("There is no such order. Ask the customer to check the number.")
    return go("verify", state={"order": number})


@tool(goes_to=["refund"], sets=["verified"], idempotent=True)
def verify_customer(ctx: ToolContext, postcode: str) -> Outcome:
    """Check the customer's postcode against the order."""
    if postcode.strip().upper() != POSTCODES[ctx.state["order"]]:
        raise ValueError("That is not the postcode on the order.")
    return go("refund", state={"verified": True})


@tool(goes_to=["done"], sets=["refunded"], once=True)
def issue_refund(number: str) -> Outcome:
    """Pay back the order with this number."""
    return go("done", f"Order {number} is refunded.", state={"refunded": number})


flow = Flow(
    "refund",
    base_blocks=[Identity("the refund desk of an online shop")],
    phases=[
        Phase("order", "Ask for the order number, and call find_order.", tools=[find_order]),
        Phase("verify", "Ask for the postcode, and call verify_customer.", tools=[verify_customer]),
        Phase("refund", "Confirm the order number, and call issue_refund.", tools=[issue_refund]),
        Phase(
            "complaint",
            "Listen, apologise, and offer to put things right.",
            anywhere=True,
            description="The customer is unhappy.",
        ),
        Phase("done", "Say what was done, and goodbye.", final=True),
    ],
    edges=[
        Edge("complaint", "refund", on="offer_refund", description="A refund would settle it."),
        Edge("refund", "done", on="finish", description="There is nothing more to do."),
    ],
)

RULES = [
    only_after(tool="issue_refund", succeeded="verify_customer"),
    at_most_once(tool="issue_refund"),
]
