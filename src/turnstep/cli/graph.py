"""`graph`: a flow's phases as a diagram."""

from enum import StrEnum
from typing import Annotated

import typer

from turnstep.cli import terminal
from turnstep.cli.flows import FlowArgument, load_flow


class Format(StrEnum):
    mermaid = "mermaid"
    dot = "dot"


def graph(
    flow: FlowArgument,
    format: Annotated[Format, typer.Option(help="The diagram's language.")] = Format.mermaid,
) -> None:
    """Draw a flow's phases and the ways between them."""
    from turnstep.adapters.statechart import dot, mermaid

    draw = dot if format is Format.dot else mermaid
    terminal.out(draw(load_flow(flow).program.spec), end="")
