"""Calling a function of the author's with as many arguments as it asks for."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from inspect import Parameter
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
Function: TypeAlias = Callable[..., Any]

UNSET: Any = object()

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


class Callback:
    """A function that takes the first few of the arguments named in `offered`.

    A method, which is a function whose first parameter is `self`, gets its flow ahead of them.
    Raises `TypeError`, with what to write instead, for a function that cannot be called so.
    """

    __slots__ = ("arity", "function", "is_method")

    def __init__(self, function: Function, *offered: str, is_method: bool = False) -> None:
        if not callable(function):
            raise TypeError(f"is {a_kind(function)}. Give a function.")
        parameters = parameters_of(function)
        self.function = function
        self.is_method = is_method or (bool(parameters) and parameters[0].name == "self")
        if self.is_method and not parameters:
            raise TypeError("is a method with no `self`. Add it.")
        if self.is_method and parameters[0].kind is not Parameter.VAR_POSITIONAL:
            del parameters[0]
        self.arity = _arity(parameters, offered)

    def __call__(self, flow: object, *arguments: object) -> Any:
        if self.is_method:
            return self.function(flow, *arguments[: self.arity])
        return self.function(*arguments[: self.arity])


def parameters_of(function: Function) -> list[Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-in functions have no signature.
        return []


def a_kind(value: object) -> str:
    """What a value is, in words, for an error message."""
    if value is None:
        return "None"
    if isinstance(value, type):
        return f"the class {value.__name__}"
    name = type(value).__name__
    return f"{'an' if name[0] in 'aeioAEIO' else 'a'} {name}"


def as_name(name: object) -> str:
    """`str` would give "Step.PAY" for a member of an enum of strings, and not its value."""
    return str.__str__(name) if isinstance(name, str) else str(name)


def one_of(**names: T) -> T:
    """The argument that was given, of a parameter that goes by several names."""
    given = [value for value in names.values() if value is not UNSET]
    if len(given) != 1:
        raise TypeError(f"Give exactly one of {' and '.join(names)}.")
    return given[0]


async def settled(result: Any) -> Any:
    """What a function gave, whether it was sync or async."""
    return await result if inspect.isawaitable(result) else result


async def off_loop(function: Function, call: Callable[[], Any]) -> Any:
    """Make `call`, which calls `function`, without blocking the event loop.

    A sync function gets a thread of its own. In a pool, those that hang past their timeout would
    starve all others and hold up the exit.
    """
    if inspect.iscoroutinefunction(function):
        return await call()
    outcome: Future[tuple[Any, BaseException | None]] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result((call(), None))
        except BaseException as error:  # As a result, since a future cannot raise StopIteration.
            outcome.set_result((None, error))

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    result, error = await asyncio.wrap_future(outcome)
    if error is not None:
        raise error
    return await settled(result)


def _arity(parameters: list[Parameter], offered: tuple[str, ...]) -> int:
    arity = 0
    for at, parameter in enumerate(parameters):
        if parameter.kind is Parameter.VAR_POSITIONAL:
            arity = len(offered)
        elif parameter.kind in _POSITIONAL and at < len(offered):
            # One with a default may only be there to capture a value: `lambda name=name: ...`.
            if parameter.default is Parameter.empty or parameter.name in (offered[at], "context"):
                arity = at + 1
        elif parameter.default is Parameter.empty and parameter.kind is not Parameter.VAR_KEYWORD:
            raise TypeError(
                f"needs the argument {parameter.name!r}, which it would never get. "
                f"Let it take ({', '.join(offered)}), or less."
            )
    return arity
