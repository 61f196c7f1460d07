"""A conversation's state.

`State` and its `Progress` are frozen. Each has a mutable base with the same fields, so that
`step` can work on a private copy by plain assignment. Everything inside them is immutable or, like
the dicts, replaced and never changed.

The fields' names are those of stored snapshots, so they stay as they are. Hosts read the private
ones through `queries` and `hosting`.
"""

from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from turnstep.effects import (
    AttachmentRef,
    BlockSpec,
    Confirmation,
    Data,
    Ending,
    GuardrailRole,
    Json,
    Message,
    ModelReply,
    Patch,
    ProposedCall,
    Summarize,
    Task,
    TimerKind,
    ToolOutput,
    Usage,
    Value,
)
from turnstep.kernel.events import Input
from turnstep.kernel.memory.history import History
from turnstep.kernel.spec.flow import FlowSpec

Status: TypeAlias = Literal["new", "idle", "busy", "parked", "ended"]

Stage: TypeAlias = Literal[
    "",
    "screen",
    "leave",
    "enter",
    "handle",
    "consent",
    "settle",
    "act",
    "route",
    "speak",
    "vet",
    "gather",
    "review",
    "review_flow",
    "resume",
    "finish",
    "close",
]
"""What the open turn does next, once nothing is pending. It is empty between turns.

`turn.stages` says what each one is for.
"""


class Move(Value, frozen=True):
    """A transition that has been asked for. `arrival` is for the target's own data.

    One that `resumes` goes back to where a task was suspended, or to the phase that started it.
    """

    target: str
    arrival: Patch | None = None
    back: bool = False
    resumes: bool = False


class Position(Value, frozen=True):
    """Where a flow or a sub-flow is, with the digressions that are open there."""

    phase: str
    returns: tuple[str, ...] = ()


class Frame(Value, frozen=True):
    """A task on the stack: a form with its `values`, or a sub-flow with its `position`."""

    name: str
    caller: str  # the bag of local data that gets a sub-flow's result
    values: Data = {}
    position: Position | None = None  # None until it has been entered


class Checkpoint(Value, frozen=True):
    """A transition under way, and all that it puts back if it fails."""

    move: Move
    phase: str | None
    data: Data
    locals: dict[str, Data]
    blocks: tuple[BlockSpec, ...]
    fills: dict[str, str]


class Call(Value, frozen=True):
    """A tool call of the latest reply.

    It has `arguments` until it has been admitted or refused, and waits on any `task`. Once it is
    over, it has an `output` or an `error`, or is `proposed` to the customer.
    """

    id: str
    name: str
    task: str = ""
    output: ToolOutput | None = None
    error: str = ""
    note: str = ""  # for the model, beside the result
    arguments: Data | None = None
    passed: tuple[
        Literal["fields", "arguments", "guard", "question", "approval"] | GuardrailRole, ...
    ] = ()
    question: str = ""  # as the tool's own function wrote it
    proposed: ProposedCall | None = None
    confirmed: ProposedCall | None = None  # what the customer said yes to
    follows: int = 0  # how many of the reply's calls had been written when it started
    submits: bool = False  # it has completed a form, and is now a call of that form's tool
    opened_task: bool = False
    repeated: bool = False  # a try of it was lost in a crash, and may have acted

    @property
    def is_over(self) -> bool:
        return not self.task and self.arguments is None

    def refused(self, error: str) -> "Call":
        return replace(self, task="", arguments=None, error=error)


class OpenQuestion(Value, frozen=True):
    """A question to the customer, with the event and the turn in which it was put."""

    confirmation: Confirmation
    seq: int
    turn: int


class WrittenOff(Value, frozen=True):
    """A tool or an action whose worker was taken for dead. A tool's call is in `memory`."""

    name: str
    memory: str | None = None


class Timer(Value, frozen=True):
    """`about` is an approval's or a question's id, or an edge's target."""

    id: str
    kind: TimerKind
    about: str
    seconds: float
    fired: int = 0  # the number of the event that said so
    taken: bool = False  # its edge has had its chance

    @property
    def key(self) -> tuple[TimerKind, str, float]:
        return self.kind, self.about, self.seconds


class Spoken(Value, frozen=True):
    """What a closed turn said, and which memories have it, in case it was not all heard."""

    turn: int
    texts: tuple[str, ...]
    memories: tuple[str, ...]


class DueAction(Value, frozen=True):
    """An action that is yet to run."""

    phase: str
    name: str


class Queued(Value, frozen=True):
    """An event that waits for its turn. It is `early` if it came before the phase was entered."""

    seq: int
    event: Input
    early: bool = False


class ProgressFields(Struct, omit_defaults=True, gc=False):
    """The open turn, or what is left of one that failed."""

    stage: Stage = ""
    cause: int = 0  # the number of the event that asked for the turn
    message_id: str | None = None
    wants_reply: bool = False  # the model is yet to speak

    # The turn's messages join a memory when it closes. `left` has, for each memory that the turn
    # has moved out of, how many of them there were by then.
    messages: tuple[Message, ...] = ()
    left: tuple[tuple[str, int], ...] = ()

    move: Move | None = None  # the transition to make next
    checkpoint: Checkpoint | None = None  # the transition that is under way
    due: tuple[DueAction, ...] = ()  # its actions, once it has succeeded
    calls: tuple[Call, ...] = ()
    aside: bool = False  # the next reply answers an off-topic question
    quiet: bool = False  # a start that says nothing

    # What to report in the turn's next outcome.
    said: tuple[str, ...] = ()
    usage: Usage | None = None
    ending: Ending = "complete"

    replied: bool = False
    reviewed: bool = False  # the after-reply hooks have run
    retry_from: Stage = ""  # where `Retry` takes up a turn that has failed

    # What the turn has used of its limits.
    model_calls: int = 0
    transitions: int = 0
    handoffs: int = 0
    empty_replies: int = 0
    overflows: int = 0
    floor: int = 0  # after an overflow, the number of the first message that the view may hold
    suspicions: int = 0  # how many parts of the history were tried as the cause of refusals
    blank_from: int | None = None  # the number of the first message that is left out as suspect
    rewrites: int = 0  # replies that were turned down

    # Text that guardrails are yet to pass.
    unscreened: str = ""
    attachments: tuple[AttachmentRef, ...] = ()  # that message's
    opens_edges: bool = False  # that message will count for `requires_user_turn`
    unvetted: ModelReply | None = None
    guardrails_passed: int = 0

    calls_written: int = 0  # how many of `calls` have had their writes applied
    hint: str = ""  # for the model, if it is asked again in this turn
    sayings: tuple[str, ...] = ()  # fixed words that are yet to be said
    output: Json = None  # the value of a typed reply
    output_phase: str = ""

    proposed: tuple[ProposedCall, ...] = ()  # what the turn is about to ask the customer
    answering: bool = False  # its message is the answer to the open question
    button: bool | None = None  # that answer, if it came from a button
    confirmed: tuple[ProposedCall, ...] = ()  # what that answer said yes to

    unheard: bool = False  # its last words went unheard, or only refused the user's message
    has_parked: bool = False  # and not gone on since, so a new message answers its parked reply
    resumable: bool = False  # it was interrupted, and `Retry` may take it up
    partial: str = ""  # the text that the interruption cut, which `Retry` takes back
    whole: str = ""  # that text before the cut, if it was finished, which `Retry` says again


class Progress(ProgressFields, frozen=True):  # type: ignore[misc]
    pass


IDLE = Progress()


class StateFields(Struct, omit_defaults=True, gc=False):
    spec: FlowSpec
    seq: int = 0  # how many events have been accepted
    nonce: str = ""  # makes the conversation's idempotency keys its own
    prompt_only: bool = False  # the host calls the model by itself
    ended: bool = False

    phase: str | None = None  # None until a phase has been entered
    turn: int = 0  # how many messages the user has sent since the start
    user_spoke: bool = False  # since the phase was entered
    returns: tuple[str, ...] = ()  # where each open digression goes back to

    data: Data = {}
    locals: dict[str, Data] = {}
    blocks: tuple[BlockSpec, ...] = ()  # the active ones, in order of activation
    fills: dict[str, str] = {}  # the text of each slot
    spent: tuple[str, ...] = ()  # the `once` tools, and `once_per` values, that may not run again

    histories: dict[str, History] = {}
    latest: tuple[str, ...] = ()  # under rules 1, the memories that end with the latest reply
    refusals: int = 0  # how many requests in a row were refused, perhaps for their content
    usage: Usage = Usage()

    unsaid: tuple[str, ...] = ()  # the phases whose `say` is yet to be delivered
    owed: tuple[DueAction, ...] = ()  # the turn-end actions that wait for a reply
    queue: tuple[Queued, ...] = ()
    awaited: tuple[Task, ...] = ()  # what the open turn waits for
    background: tuple[Summarize, ...] = ()  # what no turn waits for
    progress: ProgressFields = IDLE

    question: OpenQuestion | None = None
    unheard: bool = False  # what the phase had to say has not reached the user
    spoken: tuple[Spoken, ...] = ()  # the last two replies
    notes: tuple[str, ...] = ()  # what the model is told in its next request
    recoveries: int = 0  # since a task was last answered
    written_off: dict[str, WrittenOff] = {}  # by the id of its task
    usage_by_model: dict[str, Usage] = {}
    stack: tuple[Frame, ...] = ()  # the open forms and sub-flows, bottom first
    home: Position | None = None  # where the flow itself is, while a sub-flow has the conversation
    timers: tuple[Timer, ...] = ()
    timers_fired: int = 0  # since the user's last message
    nudges: int = 0  # in this phase, since that message
    has_attachments: bool = False  # some message has had one


class State(StateFields, frozen=True):  # type: ignore[misc]
    """All that `step` remembers of a conversation."""

    progress: Progress = IDLE


def initial_state(spec: FlowSpec) -> State:
    """A conversation that has not started."""
    return State(spec)
