"""Effects that need an answer: `Done(id, result)` or `Failed(id, problem)`.

Each declares the type of its result as `result_type`. One that runs the flow's code names that
code by phase, and is carried out against the conversation's current state. A `timeout` is in
seconds, and the host enforces it.
"""

from types import NoneType
from typing import ClassVar, Literal, TypeAlias

from turnstep.effects.messages import ToolCall
from turnstep.effects.models import Model, ModelReply, Request
from turnstep.effects.results import Changes, Decision, Rendered, ToolOutput
from turnstep.effects.value import Data, Value

HandlerRole: TypeAlias = Literal[
    "handler", "on_enter", "on_exit", "after_reply", "flow_after_reply"
]


class CallModel(Value, frozen=True, tag="call_model"):
    """Ask for the next reply. With no `model`, the host picks one."""

    result_type: ClassVar[type] = ModelReply
    id: str
    request: Request
    model: Model | None = None


class Summarize(Value, frozen=True, tag="summarize"):
    """Ask a model to summarise messages `start` up to `end` of a memory, counted from its first.

    `timeout` covers all tries. One that `resets` the memory holds up the turn.
    """

    result_type: ClassVar[type] = ModelReply
    id: str
    request: Request
    model: Model | None
    timeout: float
    memory: str
    start: int
    end: int
    resets: bool = False


class RunHandler(Value, frozen=True, tag="run_handler"):
    """Run a phase's handler or one of its hooks. The after-reply hooks get `reply` and `calls`."""

    result_type: ClassVar[type] = Changes
    id: str
    phase: str
    role: HandlerRole
    timeout: float | None = None
    reply: str = ""
    calls: tuple[ToolCall, ...] = ()


class Render(Value, frozen=True, tag="render"):
    """Render the blocks that are code."""

    result_type: ClassVar[type] = Rendered
    id: str
    phase: str
    refs: tuple[str, ...]
    timeout: float | None = None


class RunTool(Value, frozen=True, tag="run_tool"):
    """Run a tool. `key` is the same on every try, and differs between conversations."""

    result_type: ClassVar[type] = ToolOutput
    id: str
    phase: str
    name: str
    arguments: Data
    call_id: str
    key: str
    timeout: float | None = None
    idempotent: bool = False


class RunAction(Value, frozen=True, tag="run_action"):
    """Run one of a phase's actions. `key` is as for a tool."""

    result_type: ClassVar[type] = Changes
    id: str
    phase: str
    name: str
    key: str
    timeout: float | None = None
    idempotent: bool = False


class AskApproval(Value, frozen=True, tag="ask_approval"):
    """Ask a person whether a tool may run. It waits for as long as that takes."""

    result_type: ClassVar[type] = Decision
    id: str
    name: str
    arguments: Data
    call_id: str


class Say(Value, frozen=True, tag="say"):
    """Deliver text to the user.

    It needs an answer only if it has an `id`, which means that turn-end actions wait for it.
    """

    result_type: ClassVar[type] = NoneType
    text: str
    id: str = ""


CodeTask: TypeAlias = RunHandler | Render | RunTool | RunAction
Task: TypeAlias = CallModel | Summarize | CodeTask | AskApproval | Say
