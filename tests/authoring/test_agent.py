"""An instance that is given to build_agent is the agent's conversation. The model is a fake."""

import copy
import datetime

import pytest

from turnstep import (
    ConversationFlow,
    FlowError,
    RejectedError,
    Runtime,
    Section,
    SetupError,
    Template,
    TurnError,
    build_agent,
    phase,
)
from turnstep.specs import ScriptedModel


class Desk(ConversationFlow):
    base_blocks = [Template("For {who}.")]

    def __init__(self):
        self.context, self.visits = {"plan": "gold"}, 0

    @phase("a", "In a.", initial=True)
    async def a(self, ctx):
        self.visits += 1
        self.state.setdefault("turns", []).append(ctx.turn)

    @phase("b", "In b.")
    async def b(self, ctx):
        ctx.activate(Section("plan", self.context["plan"]))


def said(flow):
    return [each["content"] for each in flow.history]


def chatty():
    return ScriptedModel(["One.", "Two.", "Three."])


async def test_the_instance_shows_and_moves_the_conversation():
    flow, model = Desk(), chatty()
    flow.state["who"] = "Ada"
    async with build_agent(flow=flow, model=model) as agent:
        assert (flow.current_phase, flow.turn, flow.history) == (None, 0, [])
        assert (flow.state, flow.get_prompt().text) == ({"who": "Ada"}, "For Ada.")
        await agent.ainvoke("Hi")
        assert (flow.current_phase, flow.turn, said(flow)) == ("a", 1, ["Hi", "One."])
        assert (flow.state, flow.visits) == ({"who": "Ada", "turns": [0, 1]}, 2)
        moved = await flow.transition("b")
        await agent.ainvoke("And?")
        assert moved.text == model.requests[-1].system == "For Ada.\n\nIn b.\n\ngold"
        await agent.chat.goto("a")
        await agent.runtime.conversation("another").goto("b")
        assert (flow.current_phase, flow.turn) == ("a", 2)
        with pytest.raises(RejectedError, match="Unknown phase"):
            await flow.transition("c")
    assert said(flow) == ["Hi", "One.", "And?", "Two."]


async def test_start_and_reset_reach_the_agent():
    flow, model = Desk(), chatty()
    async with build_agent(flow=flow, model=model) as agent:
        assert (await flow.start()).text.endswith("In a.")
        await agent.ainvoke("Hi")
        await flow.transition("b")
        await flow.start()
        assert (flow.current_phase, flow.state) == ("a", {"turns": [0, 1, 1]})
        flow.reset()
        assert (flow.current_phase, flow.turn, flow.state, flow.history) == (None, 0, {}, [])
        await agent.ainvoke("Afresh")
        assert [message.text for message in model.requests[-1].messages] == ["Afresh"]
        assert said(flow) == ["Afresh", "Two."]
    with pytest.raises(SetupError, match="closed"):
        await flow.transition("b")
    flow.reset()
    await flow.next_turn("Alone", transition_to="b")
    assert (flow.current_phase, said(flow)) == ("b", ["Alone"])


async def test_a_failed_turn_shows_too():
    flow = Desk()
    async with build_agent(flow=flow, model=ScriptedModel()) as agent:
        with pytest.raises(TurnError):
            await agent.ainvoke("Hi")
        assert (flow.current_phase, flow.turn) == ("a", 1)


async def test_what_cannot_be_forwarded_raises():
    flow = Desk()
    async with build_agent(flow=flow, model=chatty(), conversation_id="c") as agent:
        await agent.ainvoke("Hi")
        for write in (
            lambda: flow.state.update(k=1),
            lambda: flow.state.__setitem__("k", 1),
            lambda: flow.state["turns"].append(9),
        ):
            with pytest.raises(RejectedError, match="only to read"):
                write()
        copy.deepcopy(flow.state)["turns"].append(9)
        for call in (lambda: flow.next_turn("x"), lambda: flow.start("x")):
            with pytest.raises(RejectedError, match="ainvoke"):
                await call()
        with pytest.raises(RejectedError, match="another conversation_id"):
            flow.reset()
        with pytest.raises(RejectedError, match="its own instance"):
            build_agent(flow=flow)
        flow.token_budget = 1
        with pytest.raises(FlowError, match="changed after build_agent"):
            await agent.ainvoke("x")
        assert (flow.state, said(flow)) == ({"turns": [0, 1]}, ["Hi", "One."])


@pytest.mark.parametrize("misstep", [lambda flow: flow.transition("b"), lambda flow: flow.reset()])
async def test_a_handler_cannot_drive_its_own_agent(misstep):
    class Eager(Desk):
        async def a(self, ctx):
            await misstep(self)

    async with build_agent(flow=Eager(), model=chatty()) as agent:
        with pytest.raises(TurnError, match=r"ctx\.transition"):
            await agent.ainvoke("Hi")


async def test_a_flow_that_cannot_be_taken_over_is_refused_and_stays_its_own():
    flow = Desk()
    flow.state["day"] = datetime.date.min
    with pytest.raises(RejectedError, match=r"flow\.state\['day'\] is not JSON"):
        build_agent(flow=flow)
    await flow.start()
    with pytest.raises(RejectedError, match="before start"):
        build_agent(flow=flow)
    assert (await flow.transition("b")).text.endswith("gold")


async def test_a_stored_conversation_shows_once_it_has_been_read(tmp_path):
    flow, where = Desk(), {"store": f"sqlite:///{tmp_path}/a.db", "conversation_id": "c"}
    async with build_agent(flow=flow, model=chatty(), **where) as agent:
        await agent.ainvoke("Hi")
        await flow.transition("b")
    agent = build_agent(flow=flow, model=chatty(), **where)
    with pytest.raises(RejectedError, match="await build_agent"):
        said(flow)
    assert repr(flow) == "<Desk in conversation 'c'>"
    async with agent:
        assert (flow.current_phase, said(flow)) == ("b", ["Hi", "One."])


async def test_a_class_serves_many_agents_and_a_runtime_still_copies_an_instance():
    flow = Desk()
    async with (
        build_agent(flow=flow),
        build_agent(flow=Desk, model=chatty()) as agent,
        Runtime(flow, model=chatty()) as runtime,
    ):
        assert await agent.ainvoke("Hi") == (await runtime.conversation().send("Hi")).text
        assert (flow.current_phase, flow.visits) == (None, 0)
