"""The kernel's rules as named checks, each stated apart from the code that keeps it.

`violations` checks one step by itself, and suits a search. `Audit` follows a whole run, and adds
the monitors and the invariants that run the reducer again. Neither needs Hypothesis.
"""

from turnstep.specs.invariants.audit import (
    MONITORS,
    REDUCER_INVARIANTS,
    STEP_INVARIANTS,
    Audit,
    InvariantError,
    violations,
)
from turnstep.specs.invariants.observed import Observed, Violation

__all__ = [
    "MONITORS",
    "REDUCER_INVARIANTS",
    "STEP_INVARIANTS",
    "Audit",
    "InvariantError",
    "Observed",
    "Violation",
    "violations",
]
