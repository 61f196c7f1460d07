"""What the model is made of: arcs between nodes, and the cues that say how to act each one out."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from oxidd.bcdd import BCDDSubstitution
from oxidd.util import BooleanOperator

from turnstep.effects import Json
from turnstep.effects.problems import ProblemKind
from turnstep.kernel import Event
from turnstep.specs.checker.model.sets import States, Variable, intersection, membership
from turnstep.specs.rules import Fact

_AND = BooleanOperator.AND

Node: TypeAlias = tuple[Any, ...]
"""Its kind, and then its phase and whatever else tells it from others of that kind."""

Driver: TypeAlias = Literal["kernel", "code", "model", "outside"]
"""Who chooses to take an arc. The search for loops admits only some."""


class Send(NamedTuple):
    """The user or the application sends this, once no turn is open."""

    event: Event


class Code(NamedTuple):
    """The handler, hook or action with this role or name runs."""

    phase: str
    name: str
    transition: str | None = None
    fails: bool = False


class Reply(NamedTuple):
    """The model replies with the calls that follow, or with text, or is down."""

    kind: Literal["calls", "text", "outage"]


class Call(NamedTuple):
    name: str


class Returns(NamedTuple):
    """How the latest call ends."""

    go: str | None = None
    back: bool = False
    failure: ProblemKind | None = None


class Arrives(NamedTuple):
    """The call that moves the conversation writes to the own data of the phase that it enters."""


class Finishes(NamedTuple):
    """The reply's last call ends its sub-flow, with a result."""


class Agrees(NamedTuple):
    """The latest message is a yes to the open question."""


class Fires(NamedTuple):
    """A timer fires: that of the edge to this phase, or else that of a nudge."""

    target: str = ""


Cue: TypeAlias = Send | Fires | Code | Reply | Call | Returns | Arrives | Finishes | Agrees


@dataclass(frozen=True, eq=False, slots=True)
class Arc:
    """From a state in `needs`, give the variables of `changes` any values that lie in `leaves`.

    Code is never run, so that is all that a write can be. An arc with `copies` instead sets each
    of those two-valued variables to whether the state is in the set beside it.

    `guesses` are what an arc takes for granted that no declaration says. A `rare` arc is there for
    soundness alone. A `spare` one is there for plans alone: another arc does all that it does.
    """

    source: Node
    target: Node
    needs: States
    changes: tuple[Variable, ...]
    changed_bits: States
    leaves: States
    copies: tuple[tuple[Variable, States], ...] = ()
    substitution: BCDDSubstitution | None = None  # the same, as the library takes it
    fact: Fact | None = None
    cue: Cue | None = None
    length: int = 0
    guesses: tuple[str, ...] = ()
    rare: bool = False
    spare: bool = False
    driver: Driver = "kernel"

    @property
    def is_within_a_phase(self) -> bool:
        source, target = self.source, self.target
        is_moving = source[0] in ("going", "entering") or target[0] == "going"
        return source[1:2] == target[1:2] and not is_moving

    def before(self, after: States) -> States:
        """The states from which it can lead into `after`."""
        if self.substitution is not None:
            after = after.substitute(self.substitution)
        if self.changes:
            return self.needs & after.apply_exists(_AND, self.leaves, self.changed_bits)
        return self.needs & after & self.leaves

    def narrowed(self, *, needs: States | None = None, leaves: States | None = None) -> "Arc":
        return replace(
            self,
            needs=self.needs if needs is None else self.needs & needs,
            leaves=self.leaves if leaves is None else self.leaves & leaves,
        )

    def take(self, point: States, into: States | None) -> "Leg":
        """Go from a point to one in `into`, changing no variable that can be left alone."""
        was_in = membership(point)
        if self.copies:
            point = point.exists(intersection([flag.bits for flag, _ in self.copies]))
            point &= intersection([flag.equals(was_in(states)) for flag, states in self.copies])
        options = point.exists(self.changed_bits) & self.leaves
        options = options if into is None else options & into
        old = {variable: next(filter(was_in, variable.cases)) for variable in self.changes}
        changed: dict[Variable, Json] = {}
        # Code with no sets= may change every key, and a plan needs it to change few. So they are
        # left alone in whole runs, and a run is halved only if one of its variables must change.
        runs = [self.changes] if self.changes else []
        while runs:
            run = runs.pop()
            if (kept := options & intersection([old[each] for each in run])).satisfiable():
                options = kept
            elif half := len(run) // 2:
                runs += [run[half:], run[:half]]
            else:
                (variable,) = run
                new = next(at for at, x in enumerate(variable.cases) if (options & x).satisfiable())
                options &= variable.cases[new]
                changed[variable] = variable.values[new]
        return Leg(self, changed, options)


class Leg(NamedTuple):
    """One step of a plan: an arc, the values that it changed, and the point that it led to."""

    arc: Arc
    changed: dict[Variable, Json]
    point: States
