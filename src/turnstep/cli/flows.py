"""Finding the flow that a FLOW argument names."""

import importlib
import importlib.util
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated

import typer

from turnstep.adapters.errors import FlowError
from turnstep.cli.errors import InputError, explain

if TYPE_CHECKING:
    from turnstep.adapters.authoring.program import Authored, Program

BUNDLED = ("support", "assistant", "hotel", "booking", "helpdesk", "refund")

FLOW_HELP = f"file.py, file.py:name, module:name, or a bundled example: {', '.join(BUNDLED)}."
FlowArgument = Annotated[str, typer.Argument(metavar="FLOW", help=FLOW_HELP)]


@dataclass(frozen=True)
class Loaded:
    """A flow as it was written and as it compiled, and the name that it has in its module."""

    flow: "Authored | type[Authored]"
    program: "Program"
    module: ModuleType
    name: str


def load_flow(reference: str) -> Loaded:
    """Run the file or import the module, and pick the flow. Raises `InputError`."""
    from turnstep.adapters.authoring import program_of
    from turnstep.cli.picking import flow_named, only_flow

    source, _, name = reference.rpartition(":")
    if not source or not name.isidentifier():
        source, name = reference, ""
    try:
        with redirect_stdout(sys.stderr):  # What the module prints is no part of the result.
            module = _module(source, is_named=bool(name))
            name = name or only_flow(module, source)
            flow = flow_named(module, name, source)
            return Loaded(flow, program_of(flow), module, name)
    except InputError:
        raise
    except FlowError as error:
        raise InputError(explain(error)) from error
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Could not load {source}. {explain(error)}\n"
            "To see the whole traceback, run: turnstep --traceback ..."
        ) from error


def _module(source: str, is_named: bool) -> ModuleType:
    if source.endswith(".py"):
        return _run_file(Path(source))
    if source in BUNDLED and not is_named:
        return importlib.import_module(f"turnstep.examples.{source}")
    if is_named and all(part.isidentifier() for part in source.split(".")):
        return _import(source)
    raise InputError(f"There is no flow {source!r}. FLOW is {FLOW_HELP}")


def _run_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path, from {Path.cwd()}.")
    # As `python file.py` would, let it import its neighbours.
    sys.path.insert(0, str(path.resolve().parent))
    name = f"{path.stem}_flow" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader, "Every .py file has a loader."
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise InputError(
            f"There is no module {name!r}. Run this from the folder that holds it, install it, "
            "or give its file: path/to/file.py."
        ) from None
