"""The flow checker. It proves on a model, and refutes only on the real kernel.

    check(flow, [only_after(tool="refund", succeeded="verify")])

1. `model` turns the spec into a graph that allows all that the kernel does, and a little more. It
   counts nothing, so it covers any number of calls, waiting messages and digressions.
2. `search` goes backwards through that graph from each way to break the rule, with whole `sets` of
   states at a time. If it never meets the start, the rule is proved.
3. If it does, it has a plan, and `playing` acts that out on the real `step`. If the rule breaks
   there, that conversation is the finding.
4. If not, `exploring` tries real conversations with no plan. If none breaks the rule, it is
   undecided, which is never a pass.

So a wrong finding is impossible, and a wrong proof needs a real conversation that the model does
not allow. `model` argues that there is none, and the oracle in tests/checker looks for one.

`deciding` takes a rule through those steps, and `shape` does the same for the faults that need no
rule. `choosing` and `solving` find a call's values, `explaining` words a verdict, and `advice`
tries out fixes.
"""

from turnstep.specs.checker.checking import check
from turnstep.specs.checker.report import Finding, Report

__all__ = ["Finding", "Report", "check"]
