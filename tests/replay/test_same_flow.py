"""A flow never differs from its own recording, whatever happened while its code ran."""

import random

import pytest

from tests.replay.samples import Writer
from turnstep import Edge, Flow, Memory, Phase, Section, Summary
from turnstep.adapters.authoring import program_of
from turnstep.adapters.replay import compare
from turnstep.effects import CodeTask, ModelReply, Say, ToolCall
from turnstep.kernel import Done, Failed, Interrupt, Recovered, Retry, Start, UserSaid, pending


def recall(ctx):
    ctx.activate(Section("said", " ".join(message["content"] for message in ctx.history) or "-"))


def nosy(on_overlap):
    """Its code puts all that it can see in the prompt."""
    return Flow(
        "nosy",
        [Phase("a", handler=recall), Phase("b", on_enter=recall, after_reply=recall)],
        edges=[Edge("a", "b", on="move"), Edge("b", "a", on="move")],
        base_blocks=[Section("summary", lambda ctx: f"So far: {ctx.conversation_summary}")],
        memories=[Memory(summary=Summary(after=4, keep=2))],
        on_overlap=on_overlap,
    )


async def overlapping(flow, seed):
    """As in a runtime, code starts when it is asked for, and its answer comes at any time."""
    dice, writer, code = random.Random(seed), Writer(flow.spec), program_of(flow).bind("test")
    answers, event = {}, Start()
    for number in range(80):
        for effect in writer.add(event):
            if isinstance(effect, CodeTask):
                answers[effect.id] = await code.run(effect, writer.state)
        events = [UserSaid(f"Ask {number}"), Interrupt(heard="Tell"), Recovered(), Retry()]
        for task in pending(writer.state):
            if task.id in answers or isinstance(task, Say):
                events += [answers.get(task.id, Done(task.id))] * 4
            else:
                events += [Done(task.id, ModelReply.of(f"Tell {number}"))] * 4
                events += [
                    Done(task.id, ModelReply.of(ToolCall("", "move"))),
                    Failed(task.id, "No"),
                ]
        event = dice.choice(events)
    return writer.lines


@pytest.mark.parametrize("on_overlap", ["queue", "interrupt"])
async def test_summaries_interruptions_and_crashes_while_code_runs(on_overlap):
    flow = nosy(on_overlap)
    for seed in range(40):
        comparison = await compare(await overlapping(flow, seed), flow)
        assert comparison.verdict == "unchanged", f"{seed}: {comparison}"
