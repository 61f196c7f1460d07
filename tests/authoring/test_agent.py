"""An instance that is given to build_agent is a template. The model is a fake."""

from turnstep import ConversationFlow, Section, build_agent, phase
from turnstep.specs import ScriptedModel


class Desk(ConversationFlow):
    def __init__(self):
        self.context, self.heard = {"plan": "gold"}, []

    @phase("a", initial=True)
    async def a(self, ctx):
        self.heard += [each["content"] for each in ctx.history[-1:]]
        ctx.activate(Section("notes", " ".join([self.context["plan"], *self.heard])))


async def test_agents_that_share_an_instance_share_nothing_else():
    flow, model = Desk(), ScriptedModel(["One.", "Two."])
    await flow.start()
    for text in ("Ada", "Bob"):
        async with build_agent(flow=flow, model=model) as agent:
            await agent.ainvoke(text)
    assert [request.system for request in model.requests] == ["gold Ada", "gold Bob"]
    assert (flow.heard, flow.history) == ([], [])
