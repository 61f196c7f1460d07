"""Conversations as Temporal workflows."""

from turnstep.adapters.errors import missing_extra

try:
    import temporalio  # noqa: F401
except ImportError as error:
    raise missing_extra("temporal", "Running on Temporal") from error

from turnstep.adapters.hosts.temporal.conversation import TemporalConversation
from turnstep.adapters.hosts.temporal.worker import FlowWorker

__all__ = ["FlowWorker", "TemporalConversation"]
