"""The pure reducer, `step`, with its specs, events and states. It does no I/O and runs no code
of the flow's.
"""

from turnstep.kernel.codec import FORMAT, decode, encode
from turnstep.kernel.conditions import Above, Below, Condition, Equals, Has
from turnstep.kernel.draft import Effect
from turnstep.kernel.events import (
    AssistantSaid,
    Done,
    Event,
    Failed,
    Goto,
    Interrupt,
    Recovered,
    Retry,
    Signal,
    Start,
    Upgraded,
    UserSaid,
)
from turnstep.kernel.journal import Entry, Header, ReplayFault, Step, replay, steps, transcribe
from turnstep.kernel.parts import (
    ActionSpec,
    Edge,
    Limits,
    Member,
    Memory,
    PhaseSpec,
    Summary,
    ToolSpec,
)
from turnstep.kernel.queries import approvals, pending, retained, status
from turnstep.kernel.reducer import step
from turnstep.kernel.spec import FlowSpec
from turnstep.kernel.state import State, Status, initial_state
from turnstep.kernel.tokens import estimate_tokens
from turnstep.kernel.validation import validate

__all__ = [
    "FORMAT",
    "Above",
    "ActionSpec",
    "AssistantSaid",
    "Below",
    "Condition",
    "Done",
    "Edge",
    "Effect",
    "Entry",
    "Equals",
    "Event",
    "Failed",
    "FlowSpec",
    "Goto",
    "Has",
    "Header",
    "Interrupt",
    "Limits",
    "Member",
    "Memory",
    "PhaseSpec",
    "Recovered",
    "ReplayFault",
    "Retry",
    "Signal",
    "Start",
    "State",
    "Status",
    "Step",
    "Summary",
    "ToolSpec",
    "Upgraded",
    "UserSaid",
    "approvals",
    "decode",
    "encode",
    "estimate_tokens",
    "initial_state",
    "pending",
    "replay",
    "retained",
    "status",
    "step",
    "steps",
    "transcribe",
    "validate",
]
