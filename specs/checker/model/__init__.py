"""A flow as a graph that allows all that the kernel does, and a little more.

A node is a place in a turn, and a state is a node with a value for each variable: the class of each
key, the spent tools, and a few flags. Each phase has these nodes:

    idle ─message, handler─▶ route ─no edge fires─▶ speak ─▶ calling ⇄ called ─▶ route
     ▲                         │                      │                   │
     └─── finish ◀─ review ◀───┼────── a reply ───────┘                   │
                               └──▶ going ─hooks, handler, actions─▶ route of the target ◀┘

Why a rule that holds here holds of the kernel: every real conversation is a path of this graph with
the same entries, starts and writes. Nothing is counted, so nothing is bounded:

- Any number of calls. The kernel applies a reply's writes in call order, and moves only after them
  all. So its calls do to the data just what they would do one at a time, which is the loop between
  `calling` and `called`. A call that really starts before an earlier one has finished does not
  depend on it, so the graph can start it at that earlier point too.
- Any number of waiting inputs. One that waits is taken up when no turn is open, as if it had been
  sent then. The one difference, that a message may not count as an answer, is a rare arc.
- Any depth of digressions, forms and sub-flows. See `digressions`, `calls` and `subflows`.
- Any values. A key has one value for each class that its conditions can tell apart. See `keys`.
- Failures. A retry goes on from where the turn failed, as if it had not. A turn that is not retried
  leaves its phase idle, with a failed transition undone. A retry that goes on at `speak` has no
  look at the edges, so each way in which one can be due by then has a rare arc of its own.
- Limits, guards, guardrails, approvals and types. They only ever stop something, and the graph may
  stop anywhere that the kernel may. The exception is a limit on transitions or handoffs that keeps
  a condition from firing its edge, which is a rare arc.

An ordinary arc is meant to be exact, and has a cue by which it can be acted out. A rare one covers
what is hard to act out or may be impossible, and a plan takes it only as a last resort. Proofs take
both. `coverage` lists how each field of a spec and of a state is accounted for.
"""

from turnstep.specs.checker.model import calls, subflows, transitions, turns
from turnstep.specs.checker.model.graph import END, START, Model
from turnstep.specs.checker.model.survey import Survey

__all__ = ["END", "START", "Model", "Survey", "model_of"]


def model_of(survey: Survey) -> Model:
    model = Model(survey)
    turns.add_starts(model)
    for layout in survey.spec.layouts.values():
        turns.add_turn(model, layout)
        calls.add_calls(model, layout)
        subflows.add_stack_moves(model, layout)
    while model.unbuilt:
        transitions.add_transition(model, *model.unbuilt.pop())
    model.start = model.space.start()
    return model
