from dataclasses import replace

from tests.replay.samples import Writer, random_journal
from turnstep import Flow, Memory, Phase, Section, Summary
from turnstep.adapters.replay import replay
from turnstep.adapters.viewer import page
from turnstep.adapters.viewer.shapes import Said
from turnstep.adapters.viewer.story import tell
from turnstep.effects import CallModel, ModelReply, PromptReady, Recorded, Summarize
from turnstep.kernel import Done, Interrupt, Start, UserSaid

FLOW = Flow("f", [Phase("a", "Chat.")])


def numbers(runs):
    return [number for run in runs for number in range(*run)]


def calls(story):
    return [stop.call for stop in story.stops if stop.call]


def chatter(flow, turns, text="Yes."):
    """Every message is the same, so only its place can tell it apart."""
    writer = Writer(flow.spec)
    writer.add(Start())
    for _ in range(turns):
        writer.add(UserSaid(text))
        writer.answer(ModelReply.of(text))
    return writer


def test_every_call_is_exactly_what_was_sent():
    for seed in range(100):
        lines = random_journal(seed)
        story, steps = tell(lines), list(replay(lines))
        effects = [effect for step in steps for effect in step.effects]
        asked = {
            getattr(effect, "id", at): effect
            for at, effect in enumerate(effects)
            if isinstance(effect, CallModel | Summarize | PromptReady)
        }
        for call, effect in zip(calls(story), asked.values(), strict=True):
            system = "\n\n".join(story.texts[b.text] for b in call.blocks if b.text is not None)
            if isinstance(effect, PromptReady):
                assert system == effect.prompt.text, seed
                continue
            request = effect.request
            assert system == request.system, seed
            assert [story.tools[at].name for at in call.tools] == [t.name for t in request.tools]
            sent = [story.messages[at] for at in numbers(call.messages)]
            assert [
                (m.role, "\n\n".join(story.texts[p.text] for p in m.pieces if p.kind == "text"))
                for m in sent
            ] == [(message.role, message.text) for message in request.messages], seed
        said = [item for stop in story.stops for item in stop.items if isinstance(item, Said)]
        assert len(said) == sum(isinstance(effect, Recorded) for effect in effects), seed


def test_the_window_is_traced_through_equal_messages():
    story = tell(chatter(replace(FLOW, memories=[Memory(window=4)]), 5).lines)
    assert numbers(calls(story)[-1].shown) == [0, 6, 7, 8]
    assert [stop.turn for stop in story.stops] == [0, 1, 2, 3, 4, 5]


def test_a_summary_covers_only_its_range_however_late_it_comes():
    writer = chatter(replace(FLOW, memories=[Memory(summary=Summary(after=4, keep=2))]), 4)
    writer.add(Done(writer.state.background[0].id, ModelReply.of("They agree.")))
    writer.add(UserSaid("Yes."))
    last = calls(tell(writer.lines))[-1]
    assert (last.summarised, numbers(last.shown)) == (2, [2, 3, 4, 5, 6, 7, 8])


def test_a_reset_and_another_memory():
    phases = [Phase("a"), Phase("b", context="reset"), Phase("c", memory="side")]
    writer = chatter(Flow("f", phases), 1)
    for phase in "bc":
        writer.add(UserSaid("On.", transition_to=phase))
        writer.answer(ModelReply.of("Here."))
    story = tell(writer.lines)
    said = [item for stop in story.stops for item in stop.items if isinstance(item, Said)]
    assert (calls(story)[1].reset, numbers(calls(story)[1].shown)) == (2, [2])
    assert [each.memories for each in said[3:]] == [["main"], ["main", "side"], ["side"]]


def test_a_reply_that_was_cut_short_is_still_in_the_request():
    writer = chatter(FLOW, 1, "Once upon a time")
    writer.add(Interrupt("Once"))
    writer.add(UserSaid("Stop."))
    story = tell(writer.lines)
    assert story.stops[1].items[1].heard == "Once"
    assert numbers(calls(story)[-1].shown) == [0, 1, 2]


def test_a_block_that_the_budget_drops_is_listed():
    blocks = [Section("long", "word " * 50, priority=1), Section("short", "Hi.")]
    story = tell(chatter(Flow("f", [Phase("a", blocks=blocks)], token_budget=10), 1).lines)
    assert [(b.name, b.text is None) for b in calls(story)[0].blocks] == [
        ("long", True),
        ("short", False),
    ]


def test_a_page_grows_with_the_journal_and_not_with_its_requests():
    empty, short, long = (len(page(chatter(FLOW, turns).lines)) for turns in (0, 100, 400))
    assert long - empty < 4.5 * (short - empty)
