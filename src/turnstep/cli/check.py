"""`check`: search a flow for the conversation that breaks it."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated

import typer

from turnstep.cli import terminal
from turnstep.cli.errors import FAILED, InputError
from turnstep.cli.flows import FlowArgument, Loaded, load_flow

if TYPE_CHECKING:
    from turnstep.specs.checker import Report


def check(
    flow: FlowArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    emit_test: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the findings to this new file, as pytest tests."),
    ] = None,
    budget: Annotated[
        int | None,
        typer.Option(
            metavar="STATES",
            min=1,
            help="How far to search for each rule. [default: 50000]",
        ),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Count warnings as findings.")] = False,
) -> None:
    """Find the shortest conversation that breaks a flow, with no model.

    Your own rules are read from RULES, beside the flow.
    """
    from turnstep.specs.checker import checking

    if emit_test is not None and emit_test.exists():
        raise InputError(f"{emit_test} is there already. Delete it, or give another name.")
    loaded, budget = load_flow(flow), budget or checking.BUDGET
    rules = getattr(loaded.module, "RULES", ())
    rules = list(rules) if isinstance(rules, Iterator) else rules
    try:
        with redirect_stdout(sys.stderr):  # What a predicate prints is no part of the result.
            report = checking.check(loaded.program, rules, budget=budget, on_progress=_progress)
    finally:
        _show_status("")
    judged = report
    if strict:
        judged = replace(report, findings=report.findings + report.warnings, warnings=())
    if as_json:
        terminal.out(json.dumps(judged.as_json(), indent=2, ensure_ascii=False))
    else:
        _print(judged)
    _account_for(rules, loaded.module)
    if emit_test is not None:
        _emit(report, emit_test, loaded, budget)
    if not judged.ok:
        raise typer.Exit(FAILED)


def _account_for(rules: Iterable[object], module: ModuleType) -> None:
    """A pass means little if the author's rules were never read."""
    from turnstep.specs.rules import Predicate, Watch

    def count(items: Iterable[object]) -> int:
        return sum(isinstance(item, Watch | Predicate) for item in items)

    if hasattr(module, "RULES"):
        terminal.note(f"Checked {terminal.counted(count(rules), 'rule')} from RULES.")
        return
    words = "There is no RULES beside the flow, so no rule of yours was checked."
    for name, value in vars(module).items():
        if isinstance(value, list | tuple) and count(value):
            words += f" To check those in {name!r}, name it RULES."
    terminal.note(words, "yellow")


def _progress(states: int) -> None:
    _show_status(f"Searching: {states:,} states")


def _show_status(text: str) -> None:
    if sys.stderr.isatty():
        sys.stderr.write(f"\r{text:<40}\r")
        sys.stderr.flush()


def _print(report: "Report") -> None:
    for finding in report.findings:
        _print_titled(finding.text(), "red")
    for section in report.sections():
        _print_titled(section, "bold")
    terminal.out(report.verdict, "green" if report.ok else "red")


def _print_titled(text: str, style: terminal.Style) -> None:
    title, _, rest = text.partition("\n")
    terminal.out(title, style)
    terminal.out(rest, end="\n\n")


def _emit(report: "Report", path: Path, loaded: Loaded, budget: int) -> None:
    from turnstep.specs.checker.regression import source_of_tests

    if not report.findings:
        why = "Warnings get no test" if report.warnings else "There are no findings"
        terminal.note(f"{why}, so {path} was not written.")
        return
    folder, source = loaded.origin
    relative = Path(os.path.relpath(folder, path.resolve().parent)).as_posix()
    text = source_of_tests(report.findings, relative, source, loaded.name, budget)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Could not write {path}: {error.strerror}. Give another path.") from None
    terminal.note(f"Wrote {path}. It fails until the flow is mended.")
