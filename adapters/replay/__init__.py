"""What a journal is good for: replaying it, checking a deploy, forking it and passing it on."""

from turnstep.adapters.replay.comparing import Comparison, Difference, compare, compare_store
from turnstep.adapters.replay.forking import fork
from turnstep.adapters.replay.reading import JournalError, ReplayError, replay
from turnstep.adapters.replay.redaction import Redaction, redact

__all__ = [
    "Comparison",
    "Difference",
    "JournalError",
    "Redaction",
    "ReplayError",
    "compare",
    "compare_store",
    "fork",
    "redact",
    "replay",
]
