"""`turnstep view`: a journal as a page to step through."""

from pathlib import Path
from typing import Annotated

import typer

from turnstep.cli import terminal
from turnstep.cli.errors import InputError
from turnstep.cli.replay import JOURNAL_HELP, journal_source


def view(
    journal: Annotated[str, typer.Argument(metavar="JOURNAL", help=JOURNAL_HELP)],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Where to write. Default: JOURNAL, as .html."
        ),
    ] = None,
) -> None:
    """Write one HTML file, which needs no network, for stepping through a conversation."""
    from turnstep.adapters.viewer import page

    html = page(journal_source(journal))
    output = output or Path("journal" if journal == "-" else journal).with_suffix(".html")
    if output.resolve() == Path(journal).resolve():
        raise InputError(f"That would overwrite the journal {journal}. Give another name with -o.")
    try:
        output.write_bytes(html.encode())
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}.") from None
    terminal.note(f"Wrote {output}. Open it in a browser.")
