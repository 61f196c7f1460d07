"""How the model accounts for each field of a spec and of a state.

The model is sound only for a kernel that it knows. So a flow that sets a field which is not listed
here is undecided, and a test fails until each new field, switch and event has its line.
"""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import fields

from turnstep.effects import Changes, ToolOutput
from turnstep.kernel import (
    ActionSpec,
    ConsentSpec,
    Edge,
    FlowSpec,
    FormSpec,
    Idle,
    Limits,
    Member,
    PhaseSpec,
    State,
    ToolSpec,
)
from turnstep.kernel.state import Progress
from turnstep.kernel.versions import Behaviour

_MODELLED = "The model has it."
_WORDS = "It bears on words, prompts or records, by which the kernel moves and runs nothing."
_STOPS = "It can only stop or delay something, and the model may stop wherever the kernel does."
_ASSUMED = "The report assumes that the application does not use it."
_NODE = "It is the node: how far the turn has come."

ACCOUNTS: dict[type[Struct], dict[str, str]] = {
    FlowSpec: {
        _MODELLED: "phases edges members starts_at greet limits rules local_keys forms "
        "state_schema",
        _WORDS: "name memories version",
        _STOPS: "on_overlap",
        _ASSUMED: "renamed formerly",
    },
    PhaseSpec: {
        _MODELLED: "name tools actions code goes_to sets initial final anywhere say member silent "
        "guardrails idle",
        _WORDS: "blocks description base_blocks model memory context say_is_template",
        _STOPS: "timeout summary_timeout output",
    },
    ToolSpec: {
        _MODELLED: "schema goes_to once when sets allow once_per confirm decimals ensures consumes",
        _WORDS: "filler",
        _STOPS: "approval idempotent timeout guard approval_timeout",
    },
    FormSpec: {_MODELLED: "tool", _WORDS: "ask", _STOPS: "checks when resets"},
    ActionSpec: {_MODELLED: "name at sets", _STOPS: "idempotent timeout"},
    Edge: {
        _MODELLED: "source target on when tool_only requires_user_turn signal after",
        _WORDS: "label description",
    },
    Member: {
        _MODELLED: "name hybrid entry handoff_to tasks is_subflow",
        _WORDS: "base_blocks token_budget description",
        _STOPS: "parallel_calls consent",
    },
    ConsentSpec: {_STOPS: "yes no judge model within"},
    Idle: {_MODELLED: "say", _STOPS: "seconds times"},
    Limits: {
        _MODELLED: "transitions handoffs",
        _STOPS: "message_bytes tool_result_bytes reply_bytes state_bytes nesting queued_messages "
        "calls_per_reply model_calls digressions recoveries attachments attachment_bytes",
    },
    Behaviour: {
        _MODELLED: "failure_keeps_progress judges_calls_in_order withholds_tool_of_shut_edge",
        _WORDS: "ignores_notices trims_whole_replies explains_call_limit marks_changing_text "
        "drops_least_history counts_usage_by_model counts_history_tokens takes_splices "
        "upgrade_keeps_turn_whole",
        _STOPS: "edges_wait_for_heard_reply tracks_recoveries doubts_repeated_failure",
    },
    State: {
        _MODELLED: "spec user_spoke returns data locals spent owed question stack home",
        _NODE: "phase ended awaited progress",
        _WORDS: "seq nonce turn blocks fills histories latest usage background spoken notes "
        "written_off usage_by_model has_attachments",
        _STOPS: "refusals unsaid queue unheard recoveries timers timers_fired nudges",
        _ASSUMED: "prompt_only",
    },
    Progress: {
        _MODELLED: "wants_reply move calls transitions handoffs proposed confirmed",
        _NODE: "stage checkpoint due aside retry_from calls_written answering has_parked resumable",
        _WORDS: "cause message_id messages left said usage overflows floor output output_phase "
        "partial whole suspicions blank_from attachments hint",
        _STOPS: "quiet ending replied reviewed model_calls empty_replies rewrites unscreened "
        "opens_edges unvetted guardrails_passed sayings button unheard",
    },
    ToolOutput: {
        _MODELLED: "state local go back arrival begin finish returned",
        _WORDS: "content attachments",
        _STOPS: "say",
    },
    Changes: {_MODELLED: "state local transition", _WORDS: "blocks"},
}

_KNOWN = {kind: " ".join(account.values()).split() for kind, account in ACCOUNTS.items()}


def unaccounted(kind: type[Struct]) -> list[str]:
    return [name for name in kind.__struct_fields__ if name not in _KNOWN[kind]]


def unmodelled(spec: FlowSpec) -> list[str]:
    """The options that this flow uses and that the model does not know."""
    return list(dict.fromkeys(_unknown_in(spec)))


def _unknown_in(part: object) -> Iterator[str]:
    if isinstance(part, tuple):
        for each in part:
            yield from _unknown_in(each)
    elif isinstance(part, Struct) and (kind := type(part)) in _KNOWN:
        for name in kind.__struct_fields__:
            value = getattr(part, name)
            if name in _KNOWN[kind]:
                yield from _unknown_in(value)
            elif value != _default(kind, name):
                yield f"{kind.__name__}.{name}"


def _default(kind: type[Struct], name: str) -> object:
    field = next(each for each in fields(kind) if each.name == name)
    return field.default_factory() if callable(field.default_factory) else field.default
