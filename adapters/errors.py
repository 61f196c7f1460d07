"""The exceptions that users meet, split by whose fault they are."""

from collections.abc import Iterable

from turnstep.effects import Problem, RejectionCode


class TurnstepError(Exception):
    """The base of every error that turnstep raises. Its message names the cause and the fix."""


class FlowError(TurnstepError, ValueError):
    """The flow is faulty as written. `faults` lists every fault found."""

    def __init__(self, faults: str | Iterable[str], flow: str = "") -> None:
        self.faults = (faults,) if isinstance(faults, str) else tuple(faults)
        self.flow = flow
        super().__init__(self.faults, flow)

    def __str__(self) -> str:
        if len(self.faults) == 1:
            return self.faults[0]
        subject = f"Flow {self.flow!r}" if self.flow else "The flow"
        return "\n  - ".join([f"{subject} has {len(self.faults)} faults:", *self.faults])


class SetupError(TurnstepError, ValueError):
    """A model name, a store URL or a setting is wrong, or an extra is not installed."""


class RejectedError(TurnstepError, ValueError):
    """What the host asked for does not fit the conversation, which is unchanged."""

    def __init__(self, code: RejectionCode, reason: str) -> None:
        self.code = code
        self.reason = reason
        super().__init__(code, reason)

    def __str__(self) -> str:
        return self.reason


class TurnError(TurnstepError):
    """A turn failed. Its message is kept, and the conversation stays usable."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.kind = problem.kind
        super().__init__(problem)

    def __str__(self) -> str:
        return self.problem.message


class StoreError(TurnstepError):
    """The store is out of reach, full, damaged or too new. Nothing is half-written."""


def missing_extra(extra: str, needed_for: str) -> SetupError:
    return SetupError(
        f"{needed_for} needs turnstep's {extra!r} extra. Install it as you did turnstep: "
        f'pip install ".[{extra}]" in a checkout, or pip install "turnstep[{extra}] @ git+URL"'
    )
