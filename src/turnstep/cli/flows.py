"""Finding the flow that a FLOW argument names."""

import importlib
import importlib.util
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Annotated

import typer

from turnstep.adapters.authoring import Authored, Program, program_of
from turnstep.adapters.authoring.flows import Team
from turnstep.adapters.errors import FlowError
from turnstep.cli.errors import InputError, explain

BUNDLED = ("support", "assistant", "hotel", "booking", "helpdesk", "refund")

FLOW_HELP = f"file.py, file.py:name, module:name, or a bundled example: {', '.join(BUNDLED)}."
FlowArgument = Annotated[str, typer.Argument(metavar="FLOW", help=FLOW_HELP)]


@dataclass(frozen=True)
class Loaded:
    """A flow as it was written and as it compiled, and the name that it has in its module."""

    flow: Authored | type[Authored]
    program: Program
    module: ModuleType
    name: str


def load_flow(reference: str) -> Loaded:
    """Run the file or import the module, and pick the flow. Raises `InputError`."""
    source, _, name = reference.rpartition(":")
    if not source or not name.isidentifier():
        source, name = reference, ""
    try:
        with redirect_stdout(sys.stderr):  # What the module prints is no part of the result.
            module = _module(source, is_named=bool(name))
            name = name or _only_flow(module, source)
            flow = _flow_named(module, name, source)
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


def _flows(module: ModuleType) -> dict[str, Authored | type[Authored]]:
    return {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, Authored)
        or (_is_flow_class(value) and not value.__module__.startswith("turnstep.adapters."))
    }


def _is_flow_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Authored)


def _only_flow(module: ModuleType, source: str) -> str:
    """The one flow that is no part of another: not in a team, nor the class or base of one."""
    flows = _flows(module)
    parts = {id(part) for flow in flows.values() for part in _parts(flow)}
    names = list({id(flow): name for name, flow in flows.items() if id(flow) not in parts}.values())
    if not names:
        raise InputError(
            f"{source} has no flow. Define a Flow, a Team or a ConversationFlow at its top level."
        )
    if len(names) > 1:
        choices = ", ".join(f"{source}:{name}" for name in names)
        raise InputError(f"{source} has {len(names)} flows. Name one of them: {choices}.")
    return names[0]


def _parts(flow: Authored | type[Authored]) -> list[object]:
    if isinstance(flow, Team):
        return [part for member in flow.flows for part in (member, *_parts(member))]
    return list(flow.__mro__[1:] if isinstance(flow, type) else type(flow).__mro__)


def _flow_named(module: ModuleType, name: str, source: str) -> Authored | type[Authored]:
    flows = _flows(module)
    if name not in flows:
        raise InputError(
            f"{source} has no flow named {name!r}. Its flows are: {', '.join(flows) or 'none'}."
        )
    return flows[name]
