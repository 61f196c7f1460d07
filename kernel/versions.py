"""Each way in which `step` differs between versions of the kernel's rules.

A journal holds events, and a conversation is rebuilt by stepping through them again. So `step`
must treat a stored event for ever as it did on the day. To change what it does:

1. Add a switch to `Behaviour`, off in every released version and on in the newest.
2. Ask for it where it matters, as `d.spec.behaviour.name_of_the_switch`. Nothing else looks at
   the number in `FlowSpec.rules`.
3. If the newest version has been released, add another to `BEHAVIOURS` first.

A new option of a spec needs no switch, since no stored spec uses it. The front ends compile to
`RULES`, and a host moves a stored conversation there before its next turn. The journals in
tests/released fail if a released version changes.
"""

from turnstep.effects import Value


class Behaviour(Value, frozen=True):
    """With every switch off, this is version 1."""

    # Task ids count the tasks of a step, and digests leave out notices that only inform. Before,
    # both depended on every effect, so a new notice would have broken each stored journal.
    ignores_notices: bool = False

    # What a failed turn had said goes into the next reply, and a retry of an answer to an
    # off-topic question is still one. Before, both were forgotten.
    failure_keeps_progress: bool = False

    # A call is judged on what the earlier calls of its reply leave. Before, all of them started
    # from the same data.
    judges_calls_in_order: bool = False

    # A tool is withheld while its edges all wait for the user. Before, it ran but did not move.
    withholds_tool_of_shut_edge: bool = False

    # A message opens no `requires_user_turn` edge until the user has been told something in the
    # phase. Before, it did even if the turn that entered the phase had failed or gone unheard.
    edges_wait_for_heard_reply: bool = False

    # `heard` is matched whatever its spacing, and may cut any message of the last two replies.
    # Before, it replaced the assistant's last message.
    trims_whole_replies: bool = False

    # Too many calls in one reply are reported as that. Before, the advice spoke of a loop.
    explains_call_limit: bool = False

    # Work that keeps killing its worker is given up, and the result of work that was taken for
    # lost is accepted late. Before, the first was asked for without end, and the second rejected.
    tracks_recoveries: bool = False

    # If a tool that runs again after a crash fails, its outcome is unknown, since the lost try may
    # have acted. Before, it counted as not having run, and so `once` let it run anew.
    doubts_repeated_failure: bool = False

    # A request says how much of its prompt may change, so that the rest can be cached.
    marks_changing_text: bool = False

    # When a provider keeps refusing, ever larger parts of the history are tried as the cause.
    # Before, all of it went at once.
    drops_least_history: bool = False

    # The state holds each model's usage, and a running count of each memory's tokens.
    counts_usage_by_model: bool = False
    counts_history_tokens: bool = False

    # Hosts may store a change to a list as a splice, which a release with older rules would skip.
    takes_splices: bool = False

    # A failed turn joins no memory at an upgrade. Before, it joined those that it had left, and a
    # retry that went back to one of them sent its first messages twice.
    upgrade_keeps_turn_whole: bool = False


BEHAVIOURS = {
    1: Behaviour(),
    2: Behaviour(*[True for _ in Behaviour.__struct_fields__]),
}

RULES = max(BEHAVIOURS)
"""The newest version."""
