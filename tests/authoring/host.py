"""The least host that runs a flow's code against the kernel, with a fake model."""

import json

from turnstep.adapters.authoring import program_of
from turnstep.effects import CallModel, CodeTask, ModelReply, Say, ToolCall
from turnstep.kernel import Done, Failed, Start, UserSaid, encode, initial_state, step


def call(name, **arguments):
    return ToolCall("", name, json.dumps(arguments))


class Host:
    def __init__(self, flow, deps=None, id="c1"):
        program = program_of(flow)
        self.code = program.bind(id, deps)
        self.state = initial_state(program.spec)
        self.requests, self.answers = [], []

    @property
    def problems(self):
        return [answer.error for answer in self.answers if isinstance(answer, Failed)]

    @property
    def system(self):
        return self.requests[-1].system

    async def start(self, **data):
        await self.feed(Start(await self.code.start_phase(data), data=data, nonce="n"))
        return self

    async def send(self, text, *replies):
        await self.feed(UserSaid(text), *replies)

    async def feed(self, event, *replies):
        """The fake model gives `replies` in turn, and then "ok"."""
        events, replies = [event], list(replies)
        while events:
            self.state, effects = step(self.state, events.pop(0))
            for effect in effects:
                if isinstance(effect, CodeTask):
                    before = encode(self.state)
                    self.answers.append(await self.code.run(effect, self.state))
                    assert encode(self.state) == before
                    events.append(self.answers[-1])
                elif isinstance(effect, CallModel):
                    self.requests.append(effect.request)
                    reply = replies.pop(0) if replies else "ok"
                    events.append(Done(effect.id, ModelReply.of(reply)))
                elif isinstance(effect, Say) and effect.id:
                    events.append(Done(effect.id))
