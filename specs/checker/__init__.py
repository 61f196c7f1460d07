"""The flow checker: a breadth-first search over the real `step`.

`choices` says what the world may do in a state, and `abstraction` which states count as one.
`search` builds the graph of those, `paths` and `shape` find the faults in it, and `enactment`
plays each through the kernel again, so that a finding is a conversation that really runs.
"""

from turnstep.specs.checker.checking import check
from turnstep.specs.checker.report import Finding, Report

__all__ = ["Finding", "Report", "check"]
