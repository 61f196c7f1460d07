from dataclasses import dataclass

import pytest

from turnstep import (
    BlockContext,
    Composite,
    Conditional,
    ContextSlot,
    Examples,
    FlowError,
    Has,
    Identity,
    OutputFormat,
    PromptAssembler,
    Rules,
    Section,
    SimpleBlock,
    StateBlock,
    Template,
    block,
)


@dataclass
class Verdict:
    ok: bool


class Clock:
    name, priority = "clock", 3

    def render(self, ctx=None):
        return f"Turn {ctx.turn}."


VERDICT = '{"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}'
SHOTS = [{"input": "a", "output": "b"}, {"input": "c"}]


@pytest.mark.parametrize(
    ("made", "name", "priority", "text"),
    [
        (Identity("a cook"), "identity", 10, "You are a cook."),
        (Identity("X", traits=["a", "b"]), "identity", 10, "You are X.\n\nKey traits:\n- a\n- b"),
        (Rules(["a", "b"]), "rules", 9, "Rules:\n1. a\n2. b"),
        (Rules("be kind", name="manners"), "manners", 9, "Rules:\n1. be kind"),
        (Rules([]), "rules", 9, ""),
        (OutputFormat(), "output_format", 8, ""),
        (OutputFormat(format="markdown"), "output_format", 8, "Respond in Markdown format."),
        (
            OutputFormat(format="json", schema=Verdict, instructions="No prose."),
            "output_format",
            8,
            f"Respond with valid JSON.\nSchema:\n{VERDICT}\nNo prose.",
        ),
        (ContextSlot("who", default="nobody"), "who", 6, "nobody"),
        (ContextSlot("who", default="nobody").fill(""), "who", 6, ""),
        (Section("s", "text", priority=2), "s", 2, "text"),
        (Section("s", lambda: "called"), "s", 5, "called"),
        (Section("s", lambda kept="captured": kept), "s", 5, "captured"),
        (Section("s", lambda: None), "s", 5, ""),
        (SimpleBlock("s", lambda ctx: f"turn {ctx.turn}"), "s", 5, "turn 0"),
        (block("b", priority=7)(lambda ctx: "made"), "b", 7, "made"),
        (
            Examples(SHOTS, max_count=1),
            "examples",
            4,
            "Examples:\n\n--- Example 1 ---\n\nInput: a\nOutput: b",
        ),
        (Examples([]), "examples", 4, ""),
        (Conditional("c", Rules(["a"]), condition=lambda ctx: True), "c", 9, "Rules:\n1. a"),
        (Conditional("c", Rules(["a"]), condition=Has("key")), "c", 9, ""),
        (Composite("c", [Section("a", "1"), Rules([]), Section("b", "2")], "|"), "c", 9, "1|2"),
        (Composite("c", []), "c", 1, ""),
        (Template("On {day}.", name="t"), "t", 5, "On (not yet known)."),
        (StateBlock(keys=["day"]), "state", 7, "Current state:\n- day: (not yet known)"),
    ],
)
def test_name_priority_and_text(made, name, priority, text):
    assert (made.name, made.priority, made.render()) == (name, priority, text)


def test_fill_gives_a_copy():
    slot = ContextSlot("who", default="nobody")
    assert (slot.fill("Ada").render(), slot.render()) == ("Ada", "nobody")


def test_fill_takes_its_text_by_either_name():
    slot = ContextSlot("s")
    assert slot.fill(text="x").render() == slot.fill(content="x").render() == "x"
    for wrong in ({}, {"content": "x", "text": "y"}):
        with pytest.raises(TypeError, match="exactly one of content and text"):
            slot.fill(**wrong)


def test_a_value_is_never_expanded_again():
    ctx = BlockContext({"said": "{secret} {{ 7*7 }}", "secret": "hidden"})
    assert Template("They said {said}").render(ctx) == "They said {secret} {{ 7*7 }}"


def test_code_behind_a_closed_condition_does_not_run():
    inner = Composite("both", [Section("name", lambda ctx: ctx.state["name"])])
    guarded = Conditional("known", inner, condition=lambda ctx: "name" in ctx.state)
    assert guarded.render() == ""
    assert guarded.render(BlockContext({"name": "Ada"})) == "Ada"


def test_callables_of_one_name_keep_their_own_text():
    twins = Composite("x", [Section("x", lambda: "1"), Section("x", lambda: "2")], " ")
    assert twins.render() == "1 2"


def test_a_subclass_may_render_its_own_way():
    class Loud(Section):
        def render(self, ctx=None):
            return super().render(ctx).upper()

    assert PromptAssembler(Loud("s", "hey")).assemble().text == "HEY"


def test_the_assembler_chains_and_traces():
    assembler = PromptAssembler(Identity("X"), Rules([]), Section("gone", "no"), separator="\n")
    nested = Composite("about", [ContextSlot("who")])
    assembler.add(nested).add(Clock()).remove("gone").fill_slot("who", "Ada")
    prompt = assembler.assemble(BlockContext(turn=2))
    assert prompt.text == "You are X.\nAda\nTurn 2."
    assert (prompt.included, prompt.excluded) == (["identity", "about", "clock"], ["rules"])
    assert [trace.rendered_length for trace in prompt.block_details] == [10, 0, 3, 7]
    assert prompt.estimated_tokens == sum(trace.estimated_tokens for trace in prompt.block_details)


def test_a_budget_drops_the_lowest_then_the_latest_and_never_the_identity():
    ten = "word " * 9
    parts = Identity("X"), Section("a", ten), Section("low", ten, priority=1), Section("b", ten)
    assembler = PromptAssembler(*parts, token_budget=25)
    assert assembler.assemble().excluded == ["low"]
    assert assembler.assemble(token_budget=15).excluded == ["low", "b"]
    assert assembler.assemble(token_budget=1).included == ["identity"]


async def later():
    return "text"


@pytest.mark.parametrize(
    ("wrong", "advice"),
    [
        (lambda: PromptAssembler("text"), "Write Section"),
        (lambda: PromptAssembler(Clock), "the class Clock"),
        (lambda: Section("s", 3).render(), "Give text or a function"),
        (lambda: Section("s", later).render(), "cannot be async"),
        (lambda: Section("s", lambda ctx, more: "").render(), "'more'"),
        (lambda: Examples(["a"]).render(), "Give it dicts"),
        (lambda: OutputFormat(schema=Clock).render(), "JSON cannot stand for Clock"),
        (lambda: block(later), "needs a name"),
    ],
)
def test_a_wrong_block_says_what_to_write(wrong, advice):
    with pytest.raises(FlowError, match=advice):
        wrong()
