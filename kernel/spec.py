"""A flow as plain data."""

from functools import cached_property

from turnstep.effects import Value
from turnstep.kernel.parts import Edge, Limits, Member, Memory, Overlap, PhaseSpec
from turnstep.kernel.places import Place, lay_out

RULES = 1
"""The newest version of the kernel's rules.

A change to what `step` does with an event raises this, keeps the old behaviour for specs with a
lower `rules`, and has the front ends compile to the new number. Journals then replay as they
ran, and conversations move to the new rules by `Upgraded`.
"""


class FlowSpec(Value, frozen=True, dict=True, gc=True):
    """All that the kernel knows of a flow.

    `starts_at` lists the phases besides the initial one that the flow's `start_at` may choose.
    A memory that a phase names and `memories` does not has no bounds. `renamed` maps its
    phases' old names to their new ones, and `formerly` has its own old names.
    """

    name: str
    phases: tuple[PhaseSpec, ...]
    edges: tuple[Edge, ...] = ()
    members: tuple[Member, ...] = (Member(),)
    memories: tuple[Memory, ...] = ()
    starts_at: tuple[str, ...] = ()
    greet: bool = False
    on_overlap: Overlap = "queue"
    limits: Limits = Limits()
    version: int = 0
    renamed: dict[str, str] = {}
    formerly: tuple[str, ...] = ()
    rules: int = 1

    @property
    def initial(self) -> str:
        return next(phase.name for phase in self.phases if phase.initial)

    @property
    def names(self) -> tuple[str, ...]:
        """The flows whose conversations this one may take up."""
        return (self.name, *self.formerly)

    @cached_property
    def memory_named(self) -> dict[str, Memory]:
        implied = {phase.memory: Memory(phase.memory) for phase in self.phases}
        return implied | {memory.name: memory for memory in self.memories}

    @cached_property
    def places(self) -> dict[str, Place]:
        members = {member.name: member for member in self.members}
        return lay_out(self.phases, self.edges, members, self.memory_named)
