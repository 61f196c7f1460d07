"""What a finding may take for granted, each with the declaration that would settle it.

Each function gives the one guess, or none if the flow and its rules have settled the matter.
"""

from turnstep.kernel import Edge, FlowSpec, PhaseSpec
from turnstep.specs.rules import Host

Guesses = tuple[str, ...]


def seeds(host: Host) -> Guesses:
    words = (
        "Your application may supply the keys that no sets= names. If it never does, list those "
        "that it supplies in host(sets=[...]), among the rules."
    )
    return (words,) if host.sets is None else ()


def local(spec: FlowSpec) -> Guesses:
    words = (
        "Code may write a key to a phase's own data, which hides the flow's. List the keys for "
        "which it does in Flow(local_keys=[...]), or write local_keys=[]."
    )
    return (words,) if spec.local_keys is None else ()


def start(phase: str | None) -> Guesses:
    words = f"start_at may choose {phase!r}. If it never does, leave that out of start_among=."
    return () if phase is None else (words,)


def signal(host: Host, edge: Edge) -> Guesses:
    words = (
        f"Your application may send the signal {edge.on!r}. If it never does, list those that it "
        "sends in host(signals=[...]), among the rules."
    )
    return (words,) if host.signals is None and edge.signal is None else ()


def limit(spec: FlowSpec) -> Guesses:
    return (
        f"A turn may use up its {spec.limits.transitions} transitions, and a condition then no "
        "longer fires its edge. To be safe, guard the tools and edges with when=.",
    )


def handoffs(spec: FlowSpec) -> Guesses:
    return (
        f"A turn may use up its {spec.limits.handoffs} handoffs and be retried, and the model is "
        "then asked before a condition fires its edge. To be safe, guard the tools with when=.",
    )


def resumes(phase: PhaseSpec) -> Guesses:
    return (
        f"A reply in phase {phase.name!r} may be interrupted and taken up again, and the model is "
        "then asked before a condition sees what after_reply wrote. To be safe, guard the tools "
        "with when=.",
    )


def roams(subject: str) -> Guesses:
    return (f"{subject} may go to any phase. Give the phase goes_to=[...] to say where.",)


def any_key(subject: str) -> Guesses:
    return (f"{subject} may write any key. Give it sets=[...] to say which, or sets=[].",)


def stays(subject: str) -> Guesses:
    return (
        f"{subject} may return without moving on, since goes_to= allows a move and does not "
        "promise one. Only when= or once=True holds whatever it returns.",
    )


def goes_back(subject: str) -> Guesses:
    return (f"{subject} may return back(), as any tool may in a digression.",)


def code(phase: PhaseSpec, name: str) -> str:
    """A handler, hook or action, as the subject of a guess."""
    if name in phase.code:
        return f"The {name.removeprefix('flow_')} of phase {phase.name!r}"
    return f"The action {name}"
