"""Executable specifications: test and verify your own flows and adapters.

Each name loads on first use, since some need Hypothesis or pytest (the `specs` extra).
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turnstep.specs.model_contract import ModelContract as ModelContract
    from turnstep.specs.scripted import ScriptedModel as ScriptedModel
    from turnstep.specs.scripted import call as call

# Each public name, and the module that defines it.
_HOMES = {
    "ModelContract": "model_contract",
    "ScriptedModel": "scripted",
    "call": "scripted",
}

__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
