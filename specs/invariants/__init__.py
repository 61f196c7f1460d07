"""The kernel's rules as named checks, each stated apart from the code that keeps it.

`Audit` follows a whole run, and checks them all after each step. It does not need Hypothesis.
"""

from turnstep.specs.invariants.audit import Audit, InvariantError

__all__ = ["Audit", "InvariantError"]
